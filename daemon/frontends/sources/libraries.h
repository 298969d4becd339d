#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/compiler/compiler.h"

namespace kiln::sources {

// These are the header trees that users' sources may include: a compiler's own, and those that the
// operator has registered. Each call looks at the times of every file, and reads only those that
// have changed, which is right on any file system and needs no restart. It is thread-safe.
class Libraries {
 public:
  // `registered` maps names to directories.
  explicit Libraries(const std::map<std::string, std::string>& registered);

  // Fails with InvalidArgument, listing the registered names, if one of `names` is not among them.
  absl::StatusOr<compiler::HeaderTrees> Named(const std::vector<std::string>& names) const;
  // Returns the trees of a compiler's own `directories`.
  absl::StatusOr<compiler::HeaderTrees> At(const std::vector<std::string>& directories) const;

  // Returns the names of the registered libraries in which an #include would find `header`.
  std::vector<std::string> Holding(const std::string& header) const;

 private:
  class Root;

  std::map<std::string, std::shared_ptr<Root>> registered_;
  mutable std::mutex mutex_;  // Guards by_directory_.
  mutable std::map<std::string, std::shared_ptr<Root>> by_directory_;
};

}  // namespace kiln::sources
