#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln::model {

// The fields of a config.json as lower-case text, by dotted name: "quantization_config.fmt". Those
// under `text_config` count as top-level ones, and win. A null is the same as no field.
class Config {
 public:
  static absl::StatusOr<Config> Parse(absl::string_view json);

  // Also true of an object that has fields.
  bool Has(const std::string& name) const;
  // The first of `names` that is present, or "".
  std::string FirstOf(std::initializer_list<const char*> names) const;
  // The first name that holds `part`, or "".
  std::string FirstContaining(absl::string_view part) const;

  // "" if absent.
  std::string Text(const std::string& name) const;
  // The elements of a list; a lone value is a list of one.
  std::vector<std::string> List(const std::string& name) const;

  // A whole number from 1 to 2^24, so that the product of two cannot overflow.
  absl::StatusOr<int64_t> Size(const std::string& name) const;
  // The same, but `fallback` if the field is absent or 0.
  absl::StatusOr<int64_t> Size(const std::string& name, int64_t fallback) const;

 private:
  std::map<std::string, std::vector<std::string>> fields_;
};

// A value from a config, made short and safe to print.
std::string Quote(absl::string_view text);

}  // namespace kiln::model
