#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/compiler/compiler.h"

namespace kiln::sources {

// The header trees that users' sources may include: the toolkit's, and those that the operator has
// registered. Each call looks at the times of every file, and reads only those that have changed,
// which is right on any file system and needs no restart. Thread-safe.
class Libraries {
 public:
  // `registered` maps names to directories.
  Libraries(const std::map<std::string, std::string>& registered,
            const std::vector<std::string>& toolkit_directories);

  // InvalidArgument, listing the registered names, if one of `names` is not among them.
  absl::StatusOr<compiler::HeaderTrees> Named(const std::vector<std::string>& names) const;
  absl::StatusOr<compiler::HeaderTrees> OfToolkit() const;

  class Root;

 private:
  std::map<std::string, std::shared_ptr<Root>> registered_;
  std::vector<std::shared_ptr<Root>> toolkit_;
};

}  // namespace kiln::sources
