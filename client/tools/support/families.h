#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/tools/support/daemon.h"
#include "client/tools/support/request.h"
#include "kiln/v1/family.pb.h"

namespace kiln::tools {

// The first family serves a request that names none.
using Families = std::vector<v1::Family>;

absl::StatusOr<Families> ListFamilies(Daemon& daemon);

// Returns the family that `op` names, in any of its spellings.
absl::StatusOr<const v1::Family*> FindFamily(const Families& families, absl::string_view op);

// Returns what a shape must give after M: those of "n" and "k" that the family has and `key` lacks.
std::vector<std::string> MissingDimensions(const v1::Family& family, const v1::RequestKey& key);

// Reads "MxNxK", or as much of that as `key` is missing. M may be a range.
absl::StatusOr<Request> ParseShape(absl::string_view text, const Families& families,
                                   const v1::RequestKey& key);

}  // namespace kiln::tools
