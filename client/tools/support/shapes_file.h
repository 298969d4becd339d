#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/tools/support/dimensions.h"
#include "kiln/v1/key.pb.h"

namespace kiln::tools {

inline constexpr size_t kMaxShapesFileBytes = size_t{4} << 20;
inline constexpr size_t kMaxShapes = 20'000;

// The daemon checks the names. What the row leaves out is empty or 0.
struct ShapeRow {
  int line = 0;
  Dimensions dimensions;
  std::string op;
  std::string dtype;
  std::string layout;
  int64_t groups = 0;
  std::string group_layout;
  std::string out_dtype;

  // `defaults` with what the row says, but for its M.
  v1::RequestKey Key(v1::RequestKey defaults) const;
};

struct ShapesFile {
  std::vector<ShapeRow> rows;
  // Sentences that name the columns and rows that were left out, as one may be a misspelling.
  std::vector<std::string> notes;
};

// Reads a table with columns m, n and k, and optionally op, dtype, out_dtype, layout, groups and
// group_layout. The error names the bad rows by `name`, line and cause.
absl::StatusOr<ShapesFile> ParseShapesFile(absl::string_view name, absl::string_view bytes);

// One error for several, a line each, of bounded length.
absl::Status JoinErrors(absl::StatusCode code, const std::vector<std::string>& errors);

}  // namespace kiln::tools
