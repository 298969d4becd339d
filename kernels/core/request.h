#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/core/arch.h"
#include "kiln/v1/family.pb.h"
#include "kiln/v1/key.pb.h"

namespace kiln::kernels {

// Kernels index rows with 32 bits, and add a tile or two to them.
inline constexpr int64_t kMaxM = int64_t{1} << 30;

// A request is a key that has been checked against its family's parameters, with every default
// filled in. The key's own fields, such as `dtype` and `shape.n`, are short forms of the parameters
// of those names.
class Request {
 public:
  // An error names the parameter, its value and what would be valid.
  static absl::StatusOr<Request> Parse(const v1::RequestKey& key, const v1::Family& family);

  // These read a parameter that the family has declared.
  const std::string& Choice(const std::string& name) const { return values_.at(name); }
  int64_t Integer(const std::string& name) const { return std::stoll(values_.at(name)); }
  bool Flag(const std::string& name) const { return Integer(name) != 0; }

  // A family calls this if it has kernels for no other GPU.
  absl::Status RequireHopper() const;

  // Returns the family's name and each parameter, as in "row-norm n=4096".
  std::string Describe() const;

  v1::RequestKey key;  // This is the one spelling, with no M, compiler or GPU model.
  const Arch* arch = nullptr;

 private:
  std::map<std::string, std::string> values_;
};

// These describe a family. A name may be followed by other spellings, as in "prefix-sum|psum".
v1::Family DescribeFamily(absl::string_view names, absl::string_view summary,
                          std::initializer_list<v1::Family::Parameter> parameters);
// The first choice is the default.
v1::Family::Parameter Choice(absl::string_view name, absl::string_view help,
                             std::initializer_list<absl::string_view> choices);
// A request must set one whose `fallback` is out of range.
v1::Family::Parameter Integer(absl::string_view name, absl::string_view help, int64_t least,
                              int64_t most, int64_t fallback = 0);
inline v1::Family::Parameter Flag(absl::string_view name, absl::string_view help) {
  return Integer(name, help, 0, 1);
}

inline constexpr absl::string_view kFp8 = "fp8|e4m3|fp8-e4m3|float8-e4m3fn";
inline constexpr absl::string_view kBf16 = "bf16|bfloat16";
inline constexpr absl::string_view kFp32 = "fp32|f32|float32";

// Returns whether `text` is one of the spellings, whatever its case, spaces and underscores.
bool Spells(absl::string_view text, const v1::Spellings& spellings);

}  // namespace kiln::kernels
