#include "client/tools/support/key.h"

#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "client/tools/support/dimensions.h"
#include "client/tools/support/text.h"

namespace kiln::tools {
namespace {

absl::Status SetInParameters(v1::RequestKey& key, const std::string& name,
                             absl::string_view value) {
  const absl::StatusOr<int64_t> count = ParseCount(name, value);
  if (!count.ok() && absl::StrContains(value, ',')) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is ", Quote(value, Printable), ", which is more than one value"));
  }
  std::map<std::string, std::string> values = ParametersOf(key);
  values[name] = count.ok() ? absl::StrCat(*count) : std::string(value);
  key.set_parameters(absl::StrJoin(values, ",", absl::PairFormatter("=")));
  return absl::OkStatus();
}

}  // namespace

std::map<std::string, std::string> ParametersOf(const v1::RequestKey& key) {
  std::map<std::string, std::string> values;
  for (const absl::string_view item : absl::StrSplit(key.parameters(), ',', absl::SkipEmpty())) {
    values.insert(
        std::pair<std::string, std::string>(absl::StrSplit(item, absl::MaxSplits('=', 1))));
  }
  return values;
}

std::string SettingName(absl::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(name)), {{"-", "_"}});
}

absl::Status SetInKey(v1::RequestKey& key, const std::string& name, absl::string_view value) {
  using google::protobuf::FieldDescriptor;
  google::protobuf::Message* message = &key;
  if (name == "n" || name == "k") message = key.mutable_shape();
  const FieldDescriptor* field = message->GetDescriptor()->FindFieldByName(name);
  if (field == nullptr || name == "parameters") return SetInParameters(key, name, value);

  const google::protobuf::Reflection& reflection = *message->GetReflection();
  if (field->type() == FieldDescriptor::TYPE_STRING) {
    reflection.SetString(message, field, std::string(value));
  } else if (field->type() == FieldDescriptor::TYPE_INT64) {
    KILN_ASSIGN_OR_RETURN(const int64_t count, ParseCount(name, value));
    reflection.SetInt64(message, field, count);
  } else if (field->type() != FieldDescriptor::TYPE_BOOL) {
    return SetInParameters(key, name, value);
  } else if (bool flag = false; absl::SimpleAtob(value, &flag)) {
    reflection.SetBool(message, field, flag);
  } else {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is ", Quote(value, Printable), ", which is neither 0 nor 1"));
  }
  return absl::OkStatus();
}

std::string FormatParameters(const v1::RequestKey& key) {
  const auto unless = [](int64_t unset, int64_t value) {
    return value == unset ? std::string() : absl::StrCat(value);
  };
  std::string text = key.parameters();
  for (const auto& [name, value] : {std::pair{"n", unless(0, key.shape().n())},
                                    {"k", unless(0, key.shape().k())},
                                    {"dtype", key.dtype()},
                                    {"layout", key.layout()},
                                    {"groups", unless(1, key.groups())},
                                    {"group_layout", key.group_layout()},
                                    {"out_dtype", key.out_dtype()},
                                    {"accumulate", key.accumulate() ? "1" : ""},
                                    {"zero_padding", key.zero_padding() ? "1" : ""}}) {
    if (!value.empty()) absl::StrAppend(&text, text.empty() ? "" : ",", name, "=", value);
  }
  return text;
}

v1::RequestKey TargetOf(const v1::RequestKey& key) {
  v1::RequestKey target;
  target.set_arch(key.arch());
  target.set_sm_count(key.sm_count());
  target.set_gpu_model(key.gpu_model());
  target.set_compiler(key.compiler());
  target.set_force_tile(key.force_tile());
  target.set_batch_invariant(key.batch_invariant());
  return target;
}

std::string DescribeOperation(const v1::RequestKey& key) {
  std::vector<std::string> words = {key.op(), key.dtype(), key.layout()};
  if (key.groups() > 1) words.push_back(absl::StrCat("groups=", key.groups()));
  words.insert(words.end(), {key.group_layout(), key.parameters()});
  if (!key.out_dtype().empty() && key.out_dtype() != "bf16")
    words.push_back("to " + key.out_dtype());
  if (key.accumulate()) words.emplace_back("accumulate");
  if (key.zero_padding()) words.emplace_back("zero-padding");
  if (key.batch_invariant()) words.emplace_back("batch-invariant");
  std::erase(words, "");
  return absl::StrJoin(words, " ");
}

std::string DescribeShape(const v1::Shape& shape) {
  std::string text = absl::StrCat(shape.m());
  for (const int64_t extent : {shape.n(), shape.k()}) {
    if (extent != 0) absl::StrAppend(&text, "x", extent);
  }
  return text;
}

}  // namespace kiln::tools
