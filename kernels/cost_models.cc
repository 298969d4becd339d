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
            {0.824492, 0.32933,   0.237804,  0.267967,  0.171349,  0.169374,  2.75431,   0.94759,
             0.313334, 0.0771025, 0.224259,  0.0797084, 0.332417,  0.0512732, 0.0436701, 0.403138,
             1.3898,   0.12876,   0.0675591, 0.105338,  0.0458496, 0.240484,  0.0571152, 0.736428,
             0.248583, 0.387127,  1.37686,   0.0770653, 0.138746}),
      Model(WgmmaPath(), "bf16", kCard,
            {1.06697,  0.303824,  0.253855,  0.213308,  0.146543, 0.0581943, 1.02472,   0.94043,
             0.240861, 0.0456554, 0.0910701, 0.0708726, 0.323125, 0.0490909, 0.0440337, 0,
             1.02438,  0.110037,  0.065257,  0.123262,  0,        0.507474,  0.0548638, 0.700814,
             0.342218, 0.143655,  1.28371,   0.0565292, 0.118137}),
      Model(
          WgmmaPath(), "tf32", kCard,
          {0,        0,         0,        0,       0.840148, 1.20052, 0,        1.10235, 0.50645, 0,
           0.384168, 0.0989921, 0.982006, 0,       0,        2.43648, 0.13,     0.05,    0,       0,
           0.04,     0,         10.4239,  15.2049, 1.81794,  0,       0.403436, 0,       0}),
      Model(MmaPath(), "fp8", kCard, mma),
      Model(MmaPath(), "bf16", kCard, mma),
      Model(MmaPath(), "tf32", kCard,
            {1.48137, 0, 0, 0.820263, 2.31124, 0.0284489, 4.72601, 0.251728}),
  };
}

}  // namespace kiln::kernels
