#pragma once

#include <CLI/App.hpp>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/cli/requests.h"
#include "client/tools/model/model.h"

namespace kiln::tools::cli {

// The flags that describe a model's deployment.
class ModelFlags {
 public:
  void AddOptions(CLI::App& app);

  bool has_model() const { return !path_.empty(); }

  // What one rank launches, or nothing without `--model`. Adds to `notes` what it skipped.
  absl::StatusOr<std::vector<Request>> Requests(const v1::RequestKey& defaults,
                                                std::vector<std::string>& notes) const;

 private:
  std::string path_;
  model::Deployment deployment_;
};

}  // namespace kiln::tools::cli
