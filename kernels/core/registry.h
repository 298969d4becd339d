// Everything that the registered families give. kernels/CMakeLists.txt has the list.
#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/core/family.h"

namespace kiln::kernels {

const Registry& Registered();

// Checks every field but `compiler` and `gpu_model`. With no `op`, the first family serves.
absl::StatusOr<std::shared_ptr<const Problem>> ParseProblem(const v1::RequestKey& key);

// Returns the shipped cost model that prices `problem`. A calibration replaces its coefficients.
v1::CostModel DefaultCostModel(const Problem& problem);

struct Header {
  absl::string_view name;  // This is how an #include spells it.
  absl::string_view content;
};

// Returns every device header, as embedded at build time. Built-in kernels include nothing else,
// not even from the toolkit.
std::span<const Header> DeviceHeaders();

}  // namespace kiln::kernels
