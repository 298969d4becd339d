#include "client/cli/model/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace kiln::model {
namespace {

using Json = nlohmann::json;
using Fields = std::map<std::string, std::vector<std::string>>;

constexpr int64_t kLargestSize = int64_t{1} << 24;
// No field that we read lies deeper, and a bound keeps the recursion safe.
constexpr int kDeepestField = 5;
constexpr size_t kLongestName = 200;

// Where the string, comment or other single character at `at` ends.
size_t EndOfToken(absl::string_view text, size_t at) {
  const auto past = [&](absl::string_view closer) {
    const size_t found = text.find(closer, at + 2);
    return found == absl::string_view::npos ? text.size() : found + closer.size();
  };
  if (text.substr(at, 2) == "//") return past("\n");
  if (text.substr(at, 2) == "/*") return past("*/");
  if (text[at] != '"') return at + 1;
  size_t end = at + 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

absl::string_view NonFiniteAt(absl::string_view text) {
  for (const absl::string_view word : {"-Infinity", "Infinity", "NaN"}) {
    if (absl::StartsWith(text, word)) return word;
  }
  return "";
}

// Python's json module writes Infinity and NaN, and people leave trailing commas. Lines keep their
// numbers, so that errors still point at the right one.
std::string ToStrictJson(absl::string_view text) {
  std::string strict;
  size_t open_comma = std::string::npos;
  for (size_t at = 0; at < text.size();) {
    const char next = text[at];
    if ((next == '}' || next == ']') && open_comma != std::string::npos) strict[open_comma] = ' ';
    if (next != '/' && !absl::ascii_isspace(next)) {
      open_comma = next == ',' ? strict.size() : std::string::npos;
    }
    if (const absl::string_view word = NonFiniteAt(text.substr(at)); !word.empty()) {
      absl::StrAppend(&strict, "\"", word, "\"");
      at += word.size();
    } else {
      const size_t end = EndOfToken(text, at);
      absl::StrAppend(&strict, text.substr(at, end - at));
      at = end;
    }
  }
  return strict;
}

std::string AsText(const Json& value) {
  if (value.is_string()) {
    return absl::AsciiStrToLower(absl::StripAsciiWhitespace(value.get<std::string>()));
  }
  // Some writers give every number a point.
  if (value.is_number_float()) return std::string(absl::StripSuffix(value.dump(), ".0"));
  return value.is_primitive() ? value.dump() : absl::StrCat("a nested ", value.type_name());
}

void Flatten(const Json& object, const std::string& prefix, int depth, Fields& fields) {
  for (const auto& [key, value] : object.items()) {
    const std::string name = prefix + key;
    if (value.is_null() || name.size() > kLongestName) continue;
    if (value.is_object()) {
      if (depth < kDeepestField) Flatten(value, name + ".", depth + 1, fields);
      continue;
    }
    std::vector<std::string>& texts = fields[name] = {};
    for (const Json& element : value) texts.push_back(AsText(element));
  }
}

}  // namespace

absl::StatusOr<Config> Config::Parse(absl::string_view json) {
  Json root;
  try {
    root = Json::parse(ToStrictJson(json), nullptr, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const absl::string_view what = error.what();
    return absl::InvalidArgumentError(absl::StrCat(
        "not JSON: ", absl::CHexEscape(what.substr(what.find(' ') + 1, kLongestName))));
  }
  if (!root.is_object()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a model's config is a JSON object, but this is a JSON ", root.type_name()));
  }
  Config config;
  Flatten(root, "", 1, config.fields_);
  for (const char* section : {"language_config", "llm_config", "text_config"}) {
    if (root[section].is_object()) Flatten(root[section], "", 1, config.fields_);
  }
  return config;
}

bool Config::Has(const std::string& name) const {
  const auto child = fields_.lower_bound(name + ".");
  return fields_.contains(name) ||
         (child != fields_.end() && absl::StartsWith(child->first, name + "."));
}

std::string Config::FirstOf(std::initializer_list<const char*> names) const {
  for (const char* name : names) {
    if (Has(name)) return name;
  }
  return "";
}

std::string Config::FirstContaining(absl::string_view part) const {
  for (const auto& [name, value] : fields_) {
    if (absl::StrContains(name, part)) return name;
  }
  return "";
}

std::string Config::Text(const std::string& name) const { return absl::StrJoin(List(name), ", "); }

std::vector<std::string> Config::List(const std::string& name) const {
  const auto field = fields_.find(name);
  return field == fields_.end() ? std::vector<std::string>() : field->second;
}

absl::StatusOr<int64_t> Config::Size(const std::string& name) const {
  if (!Has(name)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no `", name,
        "`, so Kiln cannot describe this architecture: list its shapes in a shapes file instead"));
  }
  double value = 0;
  if (!absl::SimpleAtod(Text(name), &value) || value != std::floor(value) || value < 1 ||
      value > kLargestSize) {
    return absl::InvalidArgumentError(absl::StrCat("`", name, "` must be a whole number from 1 to ",
                                                   kLargestSize, ", but is ", Quote(Text(name))));
  }
  return static_cast<int64_t>(value);
}

absl::StatusOr<int64_t> Config::Size(const std::string& name, int64_t fallback) const {
  if (!Has(name) || Text(name) == "0") return fallback;
  return Size(name);
}

std::string Quote(absl::string_view text) {
  constexpr size_t kShown = 60;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kShown)),
                      text.size() > kShown ? "...\"" : "\"");
}

}  // namespace kiln::model
