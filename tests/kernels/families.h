#pragma once

#include <google/protobuf/text_format.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/core/plan.h"
#include "kernels/core/registry.h"
#include "kernels/families/gemm/matmul.h"

namespace kiln::kernels {

inline v1::RequestKey Key(const std::string& text) {
  v1::RequestKey key;
  if (!google::protobuf::TextFormat::ParseFromString(text, &key)) throw std::runtime_error(text);
  return key;
}

inline std::shared_ptr<const Problem> MustParse(const v1::RequestKey& key) {
  const auto problem = ParseProblem(key);
  if (!problem.ok()) throw std::runtime_error(problem.status().ToString());
  return *problem;
}

inline gemm::Matmul MatmulOf(const std::string& text) {
  return dynamic_cast<const gemm::MatmulProblem&>(*MustParse(Key(text))).matmul;
}

inline absl::StatusOr<Plan> DefaultPlan(const v1::RequestKey& key) {
  const auto problem = MustParse(key);
  return MakePlan(*problem, DefaultCostModel(*problem));
}

// A key, less its shape, for each form that the arch serves.
inline std::vector<v1::RequestKey> Families(const Arch& arch) {
  std::vector<std::string> forms = {
      "op: 'hc-prenorm'",
      "dtype: 'bf16' layout: 'nn' out_dtype: 'fp32'",
      "dtype: 'bf16' layout: 'tn' accumulate: true",
      "dtype: 'bf16' layout: 'tt' out_dtype: 'fp32' accumulate: true",
  };
  for (const char* op : {"op: 'gemm'", "op: 'contiguous' group_layout: 'index' groups: 8",
                         "op: 'contiguous' group_layout: 'prefix-sum' groups: 8",
                         "op: 'masked' groups: 8", "op: 'stacked' group_layout: 'sizes' groups: 8",
                         "op: 'stacked' group_layout: 'offsets' groups: 8"}) {
    forms.push_back(absl::StrCat(op, " dtype: 'bf16'"));
    if (arch.capability >= 89) forms.push_back(absl::StrCat(op, " dtype: 'fp8'"));
  }
  std::vector<v1::RequestKey> keys;
  keys.reserve(forms.size());
  for (const std::string& form : forms) {
    keys.push_back(Key(absl::StrCat(form, " arch: '", arch.name, "'")));
  }
  return keys;
}

}  // namespace kiln::kernels
