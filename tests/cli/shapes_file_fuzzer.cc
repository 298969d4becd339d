#include <cstdint>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "client/tools/support/shapes_file.h"
#include "tests/cli/registered_families.h"

namespace kiln::tools {
namespace {

// Returns the shapes in `bytes` as a clean file, or nothing if they are refused.
std::string Rewrite(absl::string_view bytes) {
  static const Families kFamilies = testing::RegisteredFamilies();
  const auto file = ParseShapesFile("input", bytes, kFamilies, {});
  if (!file.ok()) return "";
  std::string clean = "m,n,k\n";
  for (const Request& request : file->requests) {
    const v1::Shape& shape = request.key.shape();
    absl::StrAppend(&clean, FormatRange(request.m), ",", shape.n(), ",", shape.k(), "\n");
  }
  return clean;
}

}  // namespace
}  // namespace kiln::tools

// Whatever is read must read the same once it is written out cleanly.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string clean = kiln::tools::Rewrite({reinterpret_cast<const char*>(data), size});
  if (kiln::tools::Rewrite(clean) != clean) std::abort();
  return 0;
}
