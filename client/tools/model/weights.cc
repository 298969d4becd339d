#include "client/tools/model/weights.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "client/tools/model/text_model.h"

namespace kiln::tools::model {
namespace {

// compressed-tensors has a scheme for each group of layers. Returns that of FP8 in blocks, if any.
std::string CompressedFp8Block(const Config& config, std::vector<std::string>& notes) {
  std::string block;
  std::vector<std::string> others;
  for (const std::string& name : config.Names()) {
    absl::string_view stem = name;
    if (!absl::StartsWith(name, "quantization_config.") ||
        !absl::ConsumeSuffix(&stem, ".weights.num_bits"))
      continue;
    const Config weights = config.Section(absl::StrCat(stem, ".weights"));
    if (weights.Text("type") == "float" && weights.Text("num_bits") == "8" &&
        weights.Has("block_structure")) {
      block = weights.Text("block_structure");
    } else {
      others.emplace_back(stem);
    }
  }
  if (!others.empty()) {
    notes.push_back(absl::StrCat("engines do not call Kiln for the layers of ", QuoteNames(others),
                                 ", which are not FP8 in blocks"));
  }
  return block;
}

// Returns text such as "128, 128". Fails if the weights are not FP8 in blocks.
absl::StatusOr<std::string> Fp8Block(const Config& config, std::vector<std::string>& notes) {
  const Config scheme = config.Section("quantization_config");
  const std::string method = scheme.Text("quant_method");
  const std::string algorithm =
      scheme.Text(scheme.FirstOf({"quant_algo", "quantization.quant_algo"}));
  if (algorithm == "fp8_pb_wo" || algorithm == "fp8_block_scales") return "128, 128";
  if (!algorithm.empty()) {
    return UnservedWeights(absl::StrCat("quantised by ModelOpt with `quant_algo` ",
                                        Quote(algorithm),
                                        algorithm == "fp8" ? " (per tensor)" : ""));
  }
  if (method == "compressed-tensors" || method == "compressed_tensors") {
    if (std::string block = CompressedFp8Block(config, notes); !block.empty()) return block;
  } else if (method.empty() || method == "fp8") {
    if (scheme.Has("weight_block_size")) return scheme.Text("weight_block_size");
    // This is how Mistral's params.json says it.
    if (scheme.Text("qscheme_weight") == "block") {
      return absl::StrCat(scheme.Text("block_size_out"), ", ", scheme.Text("block_size_in"));
    }
    return UnservedWeights(
        absl::StrCat(method.empty() ? "quantised" : "FP8",
                     " with no `weight_block_size` (per tensor or per channel)"));
  }
  return UnservedWeights(absl::StrCat("quantised with `quant_method` ", Quote(method)));
}

// `pattern` names a matrix or a whole layer, perhaps with a wildcard or an anchor at its end.
bool CoversADescribedMatrix(absl::string_view pattern) {
  constexpr std::array kDescribed = {"q_proj",  "k_proj",  "v_proj",    "o_proj",   "_a_proj",
                                     "_b_proj", "up_proj", "down_proj", "out_proj", "_attn",
                                     "mlp",     "expert",  "experts",   "layers"};
  const absl::string_view name = pattern.substr(0, pattern.find_last_not_of("0123456789.*$\\") + 1);
  return !NamesOtherMedium(name) && std::ranges::any_of(kDescribed, [&](const char* suffix) {
    return absl::EndsWith(name, suffix);
  });
}

void NoteUnconvertedLayers(const Config& config, std::vector<std::string>& notes) {
  const std::string list = config.FirstOf(
      {"quantization_config.modules_to_not_convert", "quantization_config.ignored_layers",
       "quantization_config.ignore", "quantization_config.exclude_modules"});
  for (const std::string& layer : config.List(list)) {
    if (CoversADescribedMatrix(layer)) {
      notes.push_back(absl::StrCat("`", list, "` keeps layers such as ", Quote(layer),
                                   " out of FP8: prewarm again with --dtype bf16 to cover them"));
      return;
    }
  }
}

}  // namespace

absl::Status UnservedWeights(absl::string_view how) {
  return absl::InvalidArgumentError(
      absl::StrCat("the weights are ", how,
                   ", so an engine would not call Kiln for this model. Its kernels take BF16, or "
                   "FP8 in blocks of 128 x 128: use such a checkpoint, or "
                   "say with --dtype what the engine converts this one to"));
}

absl::StatusOr<std::string> WeightDtype(const Config& config, std::vector<std::string>& notes) {
  if (!config.Has("quantization_config")) {
    const std::string dtype = config.Text("dtype");
    if (!dtype.empty() && !absl::EndsWith(dtype, "bfloat16")) return UnservedWeights(Quote(dtype));
    notes.emplace_back("there is no `quantization_config`, so the weights are taken as BF16");
    return "bf16";
  }
  KILN_ASSIGN_OR_RETURN(const std::string block, Fp8Block(config, notes));
  if (block != "128, 128") return UnservedWeights(absl::StrCat("FP8 in blocks of ", Quote(block)));
  const std::string format = config.Text("quantization_config.fmt");
  if (!format.empty() && !absl::StrContains(format, "e4m3")) {
    return UnservedWeights(absl::StrCat("FP8 of the format ", Quote(format), " and not e4m3"));
  }
  NoteUnconvertedLayers(config, notes);
  return "fp8";
}

}  // namespace kiln::tools::model
