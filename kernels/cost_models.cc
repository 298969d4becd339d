// The shipped coefficients, as `kiln calibrate` prints them. The Hopper ones are fitted to
// calibration/h100.jsonl.xz.
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/path.h"
#include "kernels/plan.h"

namespace kiln::kernels {
namespace {

v1::CostModel Model(const PathTraits& path, absl::string_view dtype, absl::string_view gpu_model,
                    const std::vector<double>& coefficients) {
  v1::CostModel model;
  model.set_name(absl::StrCat(path.name, "-", dtype));
  for (const char* name : path.feature_names) model.add_feature_names(name);
  for (const double coefficient : coefficients) model.add_coefficients(coefficient);
  model.set_gpu_model(std::string(gpu_model));
  return model;
}

}  // namespace

std::vector<v1::CostModel> DefaultCostModels() {
  constexpr absl::string_view kCard = "NVIDIA H100 80GB HBM3";
  // Hopper widens FP8 for mma.sync. The cards that use this path mostly do not, so FP8 costs them
  // what BF16 does.
  const std::vector<double> mma = {1.82035,  0.648562, 0.369279, 0.273368,
                                   0.887202, 0.259708, 0.589748, 0.756891};
  return {
      Model(WgmmaPath(), "fp8", kCard,
            {0.853179,  0.261659,  0.222034, 0.579965,  0.198952,  0.0597224, 2.47192,  0.965658,
             0.287569,  0.0641291, 0.205622, 0.0644308, 0.249578,  0.0363945, 0.051397, 0.387801,
             1.55228,   0.113381,  0.195766, 0.0841431, 0.0869484, 0.05687,   0.187658, 0.386875,
             0.0577984, 0.464769,  0.232606, 0.321751,  1.43175,   0.052337,  0.180198}),
      Model(WgmmaPath(), "bf16", kCard,
            {1.11812,   0.238938, 0.168514,  0.483848,  0.174242, 0,           0.602197,  0.966971,
             0.210931,  0,        0.0567596, 0.0484106, 0.267661, 0.0354032,   0.0371189, 0,
             1.49467,   0.121329, 0.22893,   0.0766367, 0.125284, 0.000519601, 0.397601,  0.126122,
             0.0545266, 0.652919, 0.18097,   0.238283,  1.3998,   0.0344849,   0.188778}),
      Model(WgmmaPath(), "tf32", kCard,
            {1.12746, 0,       0,        0,         0.834543, 0,    0, 0.970963,
             5.60094, 0,       0.467048, 0.0658132, 2.78028,  0,    0, 1.24987,
             0.13,    0.05,    0,        0,         0,        0.04, 0, 9.19995,
             10.4239, 7.16104, 0.966197, 0.349872,  0,        0,    0}),
      Model(MmaPath(), "fp8", kCard, mma),
      Model(MmaPath(), "bf16", kCard, mma),
      Model(MmaPath(), "tf32", kCard,
            {1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728}),
  };
}

}  // namespace kiln::kernels
