#include "client/tools/model/text_model.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace kiln::tools::model {
namespace {

// Each row has today's name of a field, then its name in older checkpoints.
constexpr auto kOtherNames = std::to_array<std::pair<const char*, const char*>>({
    {"quantization_config", "compression_config"},
    {"quantization_config", "quantization"},
    {"dtype", "torch_dtype"},
});
// These do the same for Mistral's params.json.
constexpr auto kMistralNames = std::to_array<std::pair<const char*, const char*>>({
    {"hidden_size", "dim"},
    {"intermediate_size", "hidden_dim"},
    {"num_attention_heads", "n_heads"},
    {"num_key_value_heads", "n_kv_heads"},
    {"n_routed_experts", "moe.num_experts"},
    {"n_shared_experts", "moe.num_shared_experts"},
    {"num_experts_per_tok", "moe.num_experts_per_tok"},
    {"moe_intermediate_size", "moe.expert_hidden_dim"},
    {"first_k_dense_replace", "moe.first_k_dense_replace"},
    {"moe_layer_freq", "moe.route_every_n"},
});

bool IsModelWidth(const std::string& name) {
  const std::string field = name.substr(name.rfind('.') + 1);
  return field == "hidden_size" || field == "dim" || field == "d_model";
}

// A section that is named for text wins, and then the outermost one.
std::optional<std::string> TextSection(const Config& file) {
  std::optional<std::tuple<bool, ptrdiff_t, std::string>> best;
  for (const std::string& name : file.Names()) {
    const std::string section = Parent(name);
    if (!IsModelWidth(name) || NamesOtherMedium(section)) continue;
    const std::tuple candidate = {!HasWord(section, {"text", "llm", "lm", "language"}),
                                  std::ranges::count(name, '.'), section};
    if (!best || candidate < *best) best = candidate;
  }
  if (!best) return {};
  return std::get<std::string>(*best);
}

void NoteOtherModels(const Config& file, const std::string& text_section,
                     std::vector<std::string>& notes) {
  std::set<std::string> others;
  for (const std::string& name : file.Names()) {
    std::string section = Parent(name);
    if (absl::StartsWith(text_section + ".", section + ".") || section.empty()) continue;
    if (!IsModelWidth(name) && !NamesOtherMedium(section)) continue;
    while (NamesOtherMedium(Parent(section))) section = Parent(section);
    others.insert(section);
  }
  if (others.empty()) return;
  const bool sees = std::ranges::any_of(others, [](const std::string& section) {
    return HasWord(section, {"vision", "visual"});
  });
  notes.push_back(absl::StrCat("skipped ", QuoteNames({others.begin(), others.end()}),
                               ": Kiln reads only the text model",
                               sees ? ", not the vision tower" : ""));
}

// Returns the fields of `section` itself, with today's names.
Config Renamed(const Config& file, const std::string& section) {
  Config config = file.Section(section);
  for (const auto& [name, other] : kOtherNames) config.Adopt(name, config, other);
  if (!config.Has("hidden_size") && config.Has("n_heads")) {
    for (const auto& [name, other] : kMistralNames) config.Adopt(name, config, other);
  }
  return config;
}

}  // namespace

bool NamesOtherMedium(absl::string_view section) {
  return HasWord(section, {"vision", "visual", "vit", "image", "video", "audio", "speech", "talker",
                           "code2wav", "token2wav", "projector"});
}

absl::StatusOr<Config> FindTextModel(const Config& file, std::vector<std::string>& notes) {
  std::string section = TextSection(file).value_or("");
  Config model = Renamed(file, section);
  if (!model.Has("hidden_size")) {
    return absl::InvalidArgumentError(
        "there is no `hidden_size` of a text model, so Kiln cannot describe this architecture: "
        "list its shapes in a shapes file instead");
  }
  NoteOtherModels(file, section, notes);
  // How the weights are stored is said once, around all of a checkpoint's models.
  while (!section.empty()) {
    section = Parent(section);
    const Config outer = Renamed(file, section);
    for (const char* name : {"quantization_config", "dtype"}) model.Adopt(name, outer, name);
  }
  return model;
}

}  // namespace kiln::tools::model
