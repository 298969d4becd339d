#pragma once

#include <CLI/App.hpp>
#include <string>

#include "absl/status/statusor.h"
#include "client/tools/model/model.h"

namespace kiln::tools::cli {

// These flags describe a model's deployment.
class ModelFlags {
 public:
  void AddOptions(CLI::App& app);

  bool has_model() const { return !path_.empty(); }

  // Returns what one rank launches, or nothing without `--model`.
  absl::StatusOr<RequestList> Requests(const v1::RequestKey& flags) const;

 private:
  std::string path_;
  model::Deployment deployment_;
};

}  // namespace kiln::tools::cli
