#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/tools/model/config.h"

namespace kiln::tools::model {

// Returns whether a field or section belongs to images or sound.
bool NamesOtherMedium(absl::string_view section);

// Returns the text model's fields, wherever in `file` they lie, under Hugging Face's present names.
// It has `hidden_size`. Adds to `notes` the file's other models, such as a vision tower.
absl::StatusOr<Config> FindTextModel(const Config& file, std::vector<std::string>& notes);

}  // namespace kiln::tools::model
