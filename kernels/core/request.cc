#include "kernels/core/request.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace kiln::kernels {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Values = std::map<std::string, std::string>;

constexpr int kMaxSmCount = 1024;
constexpr size_t kMaxParametersBytes = 1024;

// These parameters have a field of their own, in the key or in its shape.
constexpr std::array kShortForms = {"n",         "k",          "dtype",
                                    "layout",    "groups",     "group_layout",
                                    "out_dtype", "accumulate", "zero_padding"};

std::pair<Message*, const FieldDescriptor*> ShortForm(v1::RequestKey& key,
                                                      const std::string& name) {
  const FieldDescriptor* field = v1::Shape::descriptor()->FindFieldByName(name);
  if (field != nullptr) return {key.mutable_shape(), field};
  return {&key, v1::RequestKey::descriptor()->FindFieldByName(name)};
}

// Returns nothing if the field is not set.
std::string ReadShortForm(v1::RequestKey& key, const std::string& name) {
  const auto [message, field] = ShortForm(key, name);
  const google::protobuf::Reflection& reflection = *message->GetReflection();
  if (!reflection.HasField(*message, field)) return "";
  if (field->type() == FieldDescriptor::TYPE_BOOL) return "1";
  return field->type() == FieldDescriptor::TYPE_STRING
             ? reflection.GetString(*message, field)
             : absl::StrCat(reflection.GetInt64(*message, field));
}

void WriteShortForm(v1::RequestKey& key, const std::string& name, const std::string& value) {
  const auto [message, field] = ShortForm(key, name);
  const google::protobuf::Reflection& reflection = *message->GetReflection();
  if (field->type() == FieldDescriptor::TYPE_STRING) {
    reflection.SetString(message, field, value);
  } else if (field->type() == FieldDescriptor::TYPE_BOOL) {
    reflection.SetBool(message, field, value != "0");
  } else {
    reflection.SetInt64(message, field, std::stoll(value));
  }
}

std::string Plain(absl::string_view text, absl::string_view separator) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)),
                             {{"_", separator}, {"-", separator}});
}

absl::StatusOr<Values> GivenValues(v1::RequestKey key) {
  if (key.parameters().size() > kMaxParametersBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("parameters is longer than ", kMaxParametersBytes, " bytes"));
  }
  // Clients say that there is one group whether or not the family has groups.
  if (key.groups() == 1) key.clear_groups();
  Values given;
  for (const char* name : kShortForms) {
    if (std::string value = ReadShortForm(key, name); !value.empty()) given[name] = value;
  }
  for (const absl::string_view item :
       absl::StrSplit(key.parameters(), ',', absl::SkipWhitespace())) {
    const std::pair<absl::string_view, absl::string_view> pair =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    if (pair.second.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(Quote(item), " is not NAME=VALUE"));
    }
    if (!given.emplace(Plain(pair.first, "_"), pair.second).second) {
      return absl::InvalidArgumentError(absl::StrCat(Quote(pair.first), " is set twice"));
    }
  }
  return given;
}

// This comes before the values, since a mistyped name also leaves a parameter missing.
absl::Status CheckNames(const Values& given, const v1::Family& family) {
  std::vector<absl::string_view> names;
  for (const v1::Family::Parameter& parameter : family.parameters()) {
    names.emplace_back(parameter.name());
  }
  for (const auto& [name, value] : given) {
    if (std::ranges::count(names, name) > 0) continue;
    return absl::InvalidArgumentError(absl::StrCat(family.op().name(), " takes no ", Quote(name),
                                                   ": its parameters are ",
                                                   absl::StrJoin(names, ", ")));
  }
  return absl::OkStatus();
}

absl::Status CheckRange(absl::string_view name, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(name, " must be from ", least, " to ", most, ", not ", value));
}

// Returns the one spelling of `text`, which is empty if the request left the parameter out.
absl::StatusOr<std::string> Normalise(const v1::Family::Parameter& parameter,
                                      absl::string_view text, const std::string& family) {
  const bool is_given = !absl::StripAsciiWhitespace(text).empty();
  std::vector<std::string> valid;
  for (const v1::Spellings& choice : parameter.choices()) {
    if (!is_given || Spells(text, choice)) return choice.name();
    valid.push_back(choice.name());
  }
  if (!valid.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(parameter.name(), " ", Quote(text),
                                                   " is not valid for ", family, ": use ",
                                                   absl::StrJoin(valid, ", ")));
  }
  int64_t value = parameter.fallback();
  if (!is_given && value < parameter.least()) {
    return absl::InvalidArgumentError(absl::StrCat(family, " needs its parameter ",
                                                   parameter.name(), ", which must be at least ",
                                                   parameter.least()));
  }
  if (is_given && !absl::SimpleAtoi(text, &value)) {
    return absl::InvalidArgumentError(
        absl::StrCat(parameter.name(), " must be a whole number, not ", Quote(text)));
  }
  KILN_RETURN_IF_ERROR(CheckRange(parameter.name(), value, parameter.least(), parameter.most()));
  return absl::StrCat(value);
}

v1::Spellings SplitSpellings(absl::string_view names) {
  v1::Spellings spellings;
  for (const absl::string_view name : absl::StrSplit(names, '|')) {
    *(spellings.name().empty() ? spellings.mutable_name() : spellings.add_others()) =
        std::string(name);
  }
  return spellings;
}

}  // namespace

absl::StatusOr<Request> Request::Parse(const v1::RequestKey& key, const v1::Family& family) {
  const std::string& op = family.op().name();
  Request request;
  KILN_ASSIGN_OR_RETURN(request.arch, ParseArch(key.arch()));
  request.key.set_arch(std::string(request.arch->name));
  request.key.set_op(op);
  request.key.set_groups(1);
  request.key.set_batch_invariant(key.batch_invariant());
  request.key.set_force_tile(Plain(key.force_tile(), "-"));
  request.key.set_sm_count(key.sm_count() != 0 ? key.sm_count() : request.arch->usual_sm_count);
  KILN_RETURN_IF_ERROR(CheckRange("sm_count", request.key.sm_count(), 1, kMaxSmCount));
  KILN_RETURN_IF_ERROR(CheckRange("m", key.shape().m(), 0, kMaxM));

  KILN_ASSIGN_OR_RETURN(Values given, GivenValues(key));
  KILN_RETURN_IF_ERROR(CheckNames(given, family));
  std::vector<std::string> others;
  for (const v1::Family::Parameter& parameter : family.parameters()) {
    const std::string& name = parameter.name();
    KILN_ASSIGN_OR_RETURN(const std::string value, Normalise(parameter, given[name], op));
    request.values_[name] = value;
    if (std::find(kShortForms.begin(), kShortForms.end(), name) != kShortForms.end()) {
      WriteShortForm(request.key, name, value);
    } else {
      others.push_back(absl::StrCat(name, "=", value));
    }
  }
  request.key.set_parameters(absl::StrJoin(others, ","));
  return request;
}

absl::Status Request::RequireHopper() const {
  if (arch->capability == 90) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat(key.op(), " runs only on sm_90a, not on ", arch->name));
}

std::string Request::Describe() const {
  return absl::StrCat(key.op(), " ", absl::StrJoin(values_, " ", absl::PairFormatter("=")));
}

v1::Family DescribeFamily(absl::string_view names, absl::string_view summary,
                          std::initializer_list<v1::Family::Parameter> parameters) {
  v1::Family family;
  *family.mutable_op() = SplitSpellings(names);
  family.set_summary(std::string(summary));
  family.mutable_parameters()->Add(parameters.begin(), parameters.end());
  return family;
}

v1::Family::Parameter Choice(absl::string_view name, absl::string_view help,
                             std::initializer_list<absl::string_view> choices) {
  v1::Family::Parameter parameter = Integer(name, help, 0, 0);
  for (const absl::string_view choice : choices) *parameter.add_choices() = SplitSpellings(choice);
  return parameter;
}

v1::Family::Parameter Integer(absl::string_view name, absl::string_view help, int64_t least,
                              int64_t most, int64_t fallback) {
  v1::Family::Parameter parameter;
  parameter.set_name(std::string(name));
  parameter.set_help(std::string(help));
  parameter.set_least(least);
  parameter.set_most(most);
  parameter.set_fallback(fallback);
  return parameter;
}

bool Spells(absl::string_view text, const v1::Spellings& spellings) {
  const std::string plain = Plain(text, "-");
  return plain == spellings.name() || std::ranges::count(spellings.others(), plain) > 0;
}

}  // namespace kiln::kernels
