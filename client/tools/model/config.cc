#include "client/tools/model/config.h"

#include <json/json.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/quote.h"
#include "client/tools/support/unicode.h"

namespace kiln::tools::model {
namespace {

using Fields = std::map<std::string, std::vector<std::string>>;

constexpr int64_t kLargestSize = int64_t{1} << 24;
// Each field repeats the names above it, so their length bounds the memory that a file can take.
constexpr size_t kLongestName = 200;

absl::StatusOr<Json::Value> ParseJson(const std::string& text) {
  Json::CharReaderBuilder reader;
  // Python's json module writes Infinity and NaN.
  reader["allowSpecialFloats"] = true;
  reader["failIfExtra"] = true;
  std::istringstream stream(text);
  Json::Value root;
  std::string errors;
  try {
    if (Json::parseFromStream(reader, stream, &root, &errors)) return root;
  } catch (const Json::Exception&) {
    errors = "it is nested too deeply";
  }
  const std::string first =
      absl::StrReplaceAll(errors.substr(0, std::min(errors.find("\n* "), kLongestName)),
                          {{"* Line", "line"}, {"Column", "column"}, {"\n ", ":"}, {"\n", ""}});
  return absl::InvalidArgumentError(absl::StrCat("not JSON: ", absl::Utf8SafeCEscape(first)));
}

std::string AsText(const Json::Value& value) {
  if (value.isArray() || value.isObject()) return "a nested value";
  // Some writers give every number a point.
  if (value.isInt64()) return absl::StrCat(value.asInt64());
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(FoldWidth(value.asString())));
}

void Flatten(const Json::Value& object, const std::string& prefix, Fields& fields) {
  for (const std::string& key : object.getMemberNames()) {
    const Json::Value& value = object[key];
    const std::string name = prefix + key;
    if (value.isNull() || name.size() > kLongestName) continue;
    if (value.isObject()) {
      Flatten(value, name + ".", fields);
    } else if (value.isArray()) {
      std::vector<std::string>& texts = fields[name];
      for (const Json::Value& element : value) texts.push_back(AsText(element));
    } else {
      fields[name] = {AsText(value)};
    }
  }
}

}  // namespace

absl::StatusOr<Config> Config::Parse(absl::string_view bytes) {
  const absl::StatusOr<Json::Value> root = ParseJson(DecodeText(bytes));
  if (!root.ok()) return root.status();
  if (!root->isObject()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a model's config is a JSON object, but this is a JSON ",
                     root->isArray() ? "array" : "value"));
  }
  Config config;
  Flatten(*root, "", config.fields_);
  return config;
}

Config Config::Section(const std::string& name) const {
  const std::string prefix = name.empty() ? "" : name + ".";
  Config section;
  for (auto field = fields_.lower_bound(prefix);
       field != fields_.end() && absl::StartsWith(field->first, prefix); ++field) {
    section.fields_[field->first.substr(prefix.size())] = field->second;
  }
  return section;
}

void Config::Adopt(const std::string& own_name, const Config& source, const std::string& name) {
  if (Has(own_name)) return;
  if (source.fields_.contains(name)) fields_[own_name] = source.List(name);
  for (const auto& [child, value] : source.Section(name).fields_) {
    fields_[absl::StrCat(own_name, ".", child)] = value;
  }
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

std::vector<std::string> Config::Names() const {
  std::vector<std::string> names;
  names.reserve(fields_.size());
  for (const auto& [name, value] : fields_) names.push_back(name);
  return names;
}

std::string Config::Text(const std::string& name) const { return absl::StrJoin(List(name), ", "); }

std::vector<std::string> Config::List(const std::string& name) const {
  const auto field = fields_.find(name);
  if (field == fields_.end()) return {};
  read_.insert(name);
  return field->second;
}

absl::StatusOr<int64_t> Config::Size(const std::string& name) const {
  const std::vector<std::string> values = List(name);
  if (values.empty()) return absl::UnimplementedError(absl::StrCat("there is no `", name, "`"));
  if (std::ranges::count(values, values[0]) != std::ssize(values)) {
    return absl::UnimplementedError(absl::StrCat("`", name, "` differs from layer to layer"));
  }
  double value = 0;
  if (!absl::SimpleAtod(values[0], &value) || value != std::floor(value) || value < 1 ||
      value > kLargestSize) {
    return absl::InvalidArgumentError(absl::StrCat("`", name, "` must be a whole number from 1 to ",
                                                   kLargestSize, ", but is ", Quote(values[0])));
  }
  return static_cast<int64_t>(value);
}

absl::StatusOr<int64_t> Config::Size(const std::string& name, int64_t fallback) const {
  if (!Has(name) || Text(name) == "0") return fallback;
  return Size(name);
}

std::string Parent(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot == std::string::npos ? "" : name.substr(0, dot);
}

bool HasWord(absl::string_view name, std::initializer_list<absl::string_view> words) {
  const std::vector<absl::string_view> own = absl::StrSplit(name, absl::ByAnyChar("_."));
  return std::ranges::find_first_of(own, words) != own.end();
}

std::string QuoteNames(const std::vector<std::string>& names) {
  constexpr size_t kShown = 30;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) {
    absl::StrAppend(&text, i == 0 ? "`" : ", `", absl::CHexEscape(names[i]), "`");
  }
  if (names.size() > kShown) absl::StrAppend(&text, " and ", names.size() - kShown, " more");
  return text;
}

}  // namespace kiln::tools::model
