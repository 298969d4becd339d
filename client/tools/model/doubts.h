#pragma once

#include <string>
#include <vector>

#include "client/tools/model/config.h"

namespace kiln::tools::model {

// Returns the model's type as "qwen3next", whether it is spelled "qwen3_next" or
// "Qwen3NextForCausalLM". Returns "" if the config names none.
std::string ModelType(const Config& config);

// Adds to `notes` the reasons why an engine may launch more than was derived from `config`: a model
// type whose layers were not checked, and fields that nothing has read. So it comes last.
void NoteDoubts(const Config& config, std::vector<std::string>& notes);

}  // namespace kiln::tools::model
