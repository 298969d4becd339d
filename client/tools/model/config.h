#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln::tools::model {

// Holds the fields of a config.json as lower-case text, by dotted name: "quantization_config.fmt".
// A null is the same as no field. It remembers which values were read, so that the rest can be
// named.
class Config {
 public:
  static absl::StatusOr<Config> Parse(absl::string_view bytes);

  // Returns the object at a dotted name, or for "" the whole config.
  Config Section(const std::string& name) const;
  // Takes the field or object `name` of `source`, as `own_name`, unless there is one already.
  void Adopt(const std::string& own_name, const Config& source, const std::string& name);

  // This is also true of an object that has fields.
  bool Has(const std::string& name) const;
  // Returns the first of `names` that is present, or "".
  std::string FirstOf(std::initializer_list<const char*> names) const;
  std::vector<std::string> Names() const;
  bool WasRead(const std::string& name) const { return read_.contains(name); }

  // Returns "" if the field is absent.
  std::string Text(const std::string& name) const;
  // Returns the elements of a list. A lone value is a list of one.
  std::vector<std::string> List(const std::string& name) const;

  // Reads a whole number from 1 to 2^24, so that the product of two cannot overflow. Returns
  // UNIMPLEMENTED if the field is absent or differs by layer, and INVALID_ARGUMENT for any other
  // value.
  absl::StatusOr<int64_t> Size(const std::string& name) const;
  // Does the same, but returns `fallback` if the field is absent or 0.
  absl::StatusOr<int64_t> Size(const std::string& name, int64_t fallback) const;

 private:
  std::map<std::string, std::vector<std::string>> fields_;
  mutable std::set<std::string> read_;
};

// Returns the object that holds a field, or "" for the whole file.
std::string Parent(const std::string& name);

// Returns whether one of `words` stands between the underscores and dots of a field's name.
bool HasWord(absl::string_view name, std::initializer_list<absl::string_view> words);

// Returns text such as "`a`, `b`", of bounded length.
std::string QuoteNames(const std::vector<std::string>& names);

}  // namespace kiln::tools::model
