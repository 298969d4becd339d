#include <cstdint>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "client/tools/support/shapes_file.h"

// Whatever is read must read the same once it is written out cleanly.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using kiln::tools::ParseShapesFile;
  const auto file = ParseShapesFile("input", {reinterpret_cast<const char*>(data), size});
  if (!file.ok()) return 0;

  std::string clean = "m,n,k\n";
  for (const kiln::tools::ShapeRow& row : file->rows) {
    const auto& [m, n, k] = row.dimensions;
    absl::StrAppend(&clean, FormatRange(m), ",", n, ",", k, "\n");
  }
  const auto again = ParseShapesFile("clean", clean);
  if (!again.ok() || again->rows.size() != file->rows.size()) std::abort();
  for (size_t i = 0; i < file->rows.size(); ++i) {
    if (again->rows[i].dimensions != file->rows[i].dimensions) std::abort();
  }
  return 0;
}
