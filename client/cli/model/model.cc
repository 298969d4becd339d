#include "client/cli/model/model.h"

#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/cli/model/config.h"
#include "client/cli/model/layers.h"
#include "client/cli/model/rank.h"
#include "client/cli/model/weights.h"
#include "client/cli/support/files.h"
#include "client/cli/support/table_reader.h"

namespace kiln::model {
namespace {

constexpr size_t kLargestConfigBytes = size_t{4} << 20;
constexpr int64_t kMostRanks = 4096;
constexpr int64_t kMostTokens = int64_t{1} << 30;

absl::Status CheckRange(absl::string_view flag, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " must be from ", least, " to ", most, ", but is ", value));
}

absl::Status Check(const Deployment& deployment) {
  KILN_RETURN_IF_ERROR(CheckRange("--tp", deployment.tp, 1, kMostRanks));
  KILN_RETURN_IF_ERROR(CheckRange("--ep", deployment.ep, 1, kMostRanks));
  KILN_RETURN_IF_ERROR(CheckRange("--max-tokens", deployment.max_tokens, 0, kMostTokens));
  if (deployment.tp % deployment.ep != 0 && deployment.ep % deployment.tp != 0) {
    return absl::InvalidArgumentError(absl::StrCat("--ep ", deployment.ep, " must divide --tp ",
                                                   deployment.tp, " or be a multiple of it"));
  }
  if (!deployment.dtype.empty() && deployment.dtype != "fp8" && deployment.dtype != "bf16") {
    return absl::InvalidArgumentError(
        absl::StrCat("a model's --dtype must be fp8 or bf16, but is ", Quote(deployment.dtype)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Workload> Describe(const std::filesystem::path& file, absl::string_view bytes,
                                  Deployment deployment) {
  KILN_ASSIGN_OR_RETURN(const std::string text, cli::NormaliseText(bytes));
  KILN_ASSIGN_OR_RETURN(const Config config, Config::Parse(text));
  KILN_ASSIGN_OR_RETURN(const int64_t hidden, config.Size("hidden_size"));

  std::vector<std::string> notes;
  if (deployment.dtype.empty()) {
    // NVIDIA's ModelOpt leaves config.json as it was, and describes its work in a second file.
    std::error_code ignored;
    if (!config.Has("quantization_config") &&
        std::filesystem::exists(file.parent_path() / "hf_quant_config.json", ignored)) {
      return UnservedWeights("quantised by ModelOpt (hf_quant_config.json)");
    }
    KILN_ASSIGN_OR_RETURN(deployment.dtype, WeightDtype(config, notes));
  }

  Rank rank(std::move(deployment));
  rank.workload().notes = std::move(notes);
  KILN_RETURN_IF_ERROR(AddAttentionLayers(config, hidden, rank));
  KILN_RETURN_IF_ERROR(AddFeedForwardLayers(config, hidden, rank));
  KILN_ASSIGN_OR_RETURN(const int64_t streams, config.Size("hc_mult", 0));
  if (streams > 0) rank.AddHyperConnection(streams * (streams + 2), streams * hidden);
  if (config.Has("vision_config")) rank.Skip("the vision tower", "Kiln reads only the text model");

  if (rank.workload().problems.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("Kiln can describe none of the model's layers: ",
                                                   absl::StrJoin(rank.workload().notes, ". ")));
  }
  return std::move(rank.workload());
}

}  // namespace

absl::StatusOr<Workload> ReadWorkload(const std::string& path, const Deployment& deployment) {
  Deployment normal = deployment;
  absl::AsciiStrToLower(&normal.dtype);
  KILN_RETURN_IF_ERROR(Check(normal));

  std::filesystem::path file = path;
  if (std::error_code ignored; std::filesystem::is_directory(file, ignored)) file /= "config.json";
  KILN_ASSIGN_OR_RETURN(const std::string bytes, cli::ReadInput(file, kLargestConfigBytes));
  absl::StatusOr<Workload> workload = Describe(file, bytes, std::move(normal));
  if (workload.ok()) return workload;
  return absl::Status(workload.status().code(),
                      absl::StrCat(file.string(), ": ", workload.status().message()));
}

}  // namespace kiln::model
