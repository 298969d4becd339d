// This is the one place where the tools spell out a request key. Elsewhere a part of it is a name
// and a value, so a family that the tools have never heard of works like any other.
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "kiln/v1/key.pb.h"

namespace kiln::tools {

// Returns the key's `parameters` by name. Those that have a field of their own are not among them.
std::map<std::string, std::string> ParametersOf(const v1::RequestKey& key);

// Returns the one spelling of a setting's name, such as "out_dtype" for "Out-Dtype".
std::string SettingName(absl::string_view name);

// Sets the key's field of this name if it has one, and otherwise one of its `parameters`. Any
// earlier value is replaced. Only the daemon knows whether the family takes the name or the value.
absl::Status SetInKey(v1::RequestKey& key, const std::string& name, absl::string_view value);

// Returns the family's parameters in a normalised key, as kiln_op_open takes them.
std::string FormatParameters(const v1::RequestKey& key);

// Returns the part of a key that says where and how to build, without what to build.
v1::RequestKey TargetOf(const v1::RequestKey& key);

// Returns a line such as "gemm fp8 nt", with whatever else is out of the ordinary.
std::string DescribeOperation(const v1::RequestKey& key);

// Returns text such as "64x4096x7168", or "64x4096" where there is no K.
std::string DescribeShape(const v1::Shape& shape);

}  // namespace kiln::tools
