#include "client/tools/model/model.h"

#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "client/tools/model/config.h"
#include "client/tools/model/doubts.h"
#include "client/tools/model/layers.h"
#include "client/tools/model/rank.h"
#include "client/tools/model/text_model.h"
#include "client/tools/model/weights.h"
#include "client/tools/support/files.h"

namespace kiln::tools::model {
namespace {

constexpr size_t kLargestConfigBytes = size_t{4} << 20;
constexpr int64_t kMostRanks = 4096;

absl::Status CheckRange(absl::string_view flag, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " must be from ", least, " to ", most, ", but is ", value));
}

absl::Status Check(const Deployment& deployment) {
  KILN_RETURN_IF_ERROR(CheckRange("--tp", deployment.tp, 1, kMostRanks));
  KILN_RETURN_IF_ERROR(CheckRange("--ep", deployment.ep, 1, kMostRanks));
  KILN_RETURN_IF_ERROR(
      CheckRange("--redundant-experts", deployment.redundant_experts, 0, kMostRanks));
  KILN_RETURN_IF_ERROR(CheckRange("--max-tokens", deployment.max_tokens, 0, kLargestM));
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

// ModelOpt, AutoGPTQ and AutoAWQ leave config.json as it was, and describe their work beside it.
absl::Status AdoptQuantisationFile(const std::filesystem::path& folder, Config& config) {
  for (const char* name : {"hf_quant_config.json", "quantize_config.json", "quant_config.json"}) {
    if (std::error_code ignored; !exists(folder / name, ignored)) continue;
    const absl::StatusOr<std::string> bytes = ReadInput(folder / name, kLargestConfigBytes);
    const absl::StatusOr<Config> file = bytes.ok() ? Config::Parse(*bytes) : bytes.status();
    if (!file.ok() || !file->Has("quantization.quant_algo")) {
      return UnservedWeights(absl::StrCat("quantised by ModelOpt, GPTQ or AWQ (", name, ")"));
    }
    config.Adopt("quantization_config", *file, "quantization");
  }
  return absl::OkStatus();
}

absl::Status AddHyperConnections(const Config& config, int64_t hidden, Rank& rank) {
  KILN_ASSIGN_OR_RETURN(const int64_t streams, config.Size("hc_mult", 0));
  if (streams == 0) return absl::OkStatus();
  const auto add = [&](int64_t k) {
    rank.AddProduct("hyper-connection", "hc-prenorm", "tf32", streams * (streams + 2), k);
  };
  add(streams * hidden);
  // The streams are still alike in the first layer, where vLLM multiplies only one of them.
  if (ModelType(config) == "deepseekv4") add(hidden);
  return absl::OkStatus();
}

absl::StatusOr<RequestList> Describe(const std::filesystem::path& path, absl::string_view bytes,
                                     Deployment deployment) {
  std::vector<std::string> notes;
  KILN_ASSIGN_OR_RETURN(const Config file, Config::Parse(bytes));
  KILN_ASSIGN_OR_RETURN(Config config, FindTextModel(file, notes));
  KILN_ASSIGN_OR_RETURN(const int64_t hidden, config.Size("hidden_size"));
  if (deployment.dtype.empty()) {
    if (!config.Has("quantization_config")) {
      KILN_RETURN_IF_ERROR(AdoptQuantisationFile(path.parent_path(), config));
    }
    KILN_ASSIGN_OR_RETURN(deployment.dtype, WeightDtype(config, notes));
  }
  if (deployment.dtype == "bf16") {
    notes.emplace_back(
        "by default, vLLM and SGLang would not call Kiln for any BF16 layer; SGLang does under "
        "--enable-deterministic-inference or --moe-runner-backend deep_gemm");
  }

  Rank rank(std::move(deployment));
  rank.list().notes = std::move(notes);
  KILN_RETURN_IF_ERROR(AddAttentionLayers(config, hidden, rank));
  KILN_RETURN_IF_ERROR(AddFeedForwardLayers(config, hidden, rank));
  KILN_RETURN_IF_ERROR(
      rank.SkipIfUnknown("the hyper-connections", AddHyperConnections(config, hidden, rank)));
  NoteDoubts(config, rank.list().notes);

  if (rank.list().requests.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("Kiln can describe none of the model's layers: ",
                                                   absl::StrJoin(rank.list().notes, ". ")));
  }
  return std::move(rank.list());
}

}  // namespace

absl::StatusOr<RequestList> ReadModel(const std::string& path, const Deployment& deployment) {
  Deployment normal = deployment;
  absl::AsciiStrToLower(&normal.dtype);
  KILN_RETURN_IF_ERROR(Check(normal));

  std::filesystem::path file = path;
  if (std::error_code ignored; is_directory(file, ignored)) {
    const bool only_params =
        !exists(file / "config.json", ignored) && exists(file / "params.json", ignored);
    file /= only_params ? "params.json" : "config.json";
  }
  KILN_ASSIGN_OR_RETURN(const std::string bytes, ReadInput(file, kLargestConfigBytes));
  absl::StatusOr<RequestList> list = Describe(file, bytes, std::move(normal));
  if (list.ok()) return list;
  return absl::InvalidArgumentError(absl::StrCat(file.string(), ": ", list.status().message()));
}

}  // namespace kiln::tools::model
