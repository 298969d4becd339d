#pragma once

#include <google/protobuf/text_format.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/core/problem.h"

namespace kiln::kernels {

inline v1::RequestKey Key(const std::string& text) {
  v1::RequestKey key;
  if (!google::protobuf::TextFormat::ParseFromString(text, &key)) throw std::runtime_error(text);
  return key;
}

inline Problem MustParse(const v1::RequestKey& key) {
  absl::StatusOr<Problem> problem = ParseProblem(key);
  if (!problem.ok()) throw std::runtime_error(problem.status().ToString());
  return *problem;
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
