#include "client/cli/model/weights.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace kiln::model {
namespace {

// Such as "128, 128", or "" if the weights are not FP8 in blocks.
std::string Fp8Block(const Config& config, const std::string& method) {
  if (method == "compressed-tensors") {
    const std::string block = config.FirstContaining(".weights.block_structure");
    const std::string group = block.substr(0, block.rfind('.'));
    const bool is_fp8 =
        config.Text(group + ".type") == "float" && config.Text(group + ".num_bits") == "8";
    return is_fp8 ? config.Text(block) : "";
  }
  if (!method.empty() && method != "fp8") return "";
  return config.Text("quantization_config.weight_block_size");
}

void NoteUnconvertedLayers(const Config& config, std::vector<std::string>& notes) {
  const std::string list =
      config.FirstOf({"quantization_config.modules_to_not_convert",
                      "quantization_config.ignored_layers", "quantization_config.ignore"});
  for (const std::string& layer : config.List(list)) {
    if (absl::StartsWith(layer, "vis") || absl::StrContains(layer, ".vis")) continue;
    if (absl::EndsWith(layer, "_proj") || absl::EndsWith(layer, "self_attn")) {
      notes.push_back(absl::StrCat("`", list, "` keeps layers such as ", Quote(layer),
                                   " out of FP8: prewarm again with --dtype bf16 to cover them"));
      return;
    }
  }
}

}  // namespace

absl::Status UnservedWeights(absl::string_view how) {
  return absl::InvalidArgumentError(absl::StrCat(
      "the weights are ", how,
      ", but Kiln's kernels take BF16, or FP8 in blocks of 128 x 128: use such a checkpoint, or "
      "say with --dtype what the engine converts this one to"));
}

absl::StatusOr<std::string> WeightDtype(const Config& config, std::vector<std::string>& notes) {
  if (!config.Has("quantization_config")) {
    const std::string dtype = config.Text(config.FirstOf({"dtype", "torch_dtype"}));
    if (!dtype.empty() && !absl::EndsWith(dtype, "bfloat16")) return UnservedWeights(Quote(dtype));
    notes.emplace_back("there is no `quantization_config`, so the weights are taken as BF16");
    return "bf16";
  }
  const std::string method = config.Text("quantization_config.quant_method");
  const std::string block = Fp8Block(config, method);
  if (block.empty()) {
    return UnservedWeights(method == "fp8"
                               ? "FP8 with no `weight_block_size` (per tensor or per channel)"
                               : absl::StrCat("quantised with `quant_method` ", Quote(method)));
  }
  if (block != "128, 128") return UnservedWeights(absl::StrCat("FP8 in blocks of ", Quote(block)));
  const std::string format = config.Text("quantization_config.fmt");
  if (!format.empty() && !absl::StrContains(format, "e4m3")) {
    return UnservedWeights(absl::StrCat("FP8 of the format ", Quote(format), " and not e4m3"));
  }
  NoteUnconvertedLayers(config, notes);
  return "fp8";
}

}  // namespace kiln::model
