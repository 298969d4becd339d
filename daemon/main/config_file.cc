#include "daemon/main/config_file.h"

#include <toml++/toml.h>

#include <set>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace kiln::daemon {
namespace {

constexpr std::streamsize kMaxConfigBytes = 1 << 20;

// Returns the value as it would stand on the command line.
std::string ToArgument(const toml::node& value) {
  if (value.is_string()) return value.as_string()->get();
  if (value.is_integer()) return absl::StrCat(value.as_integer()->get());
  std::ostringstream text;
  text << toml::toml_formatter(value);
  return text.str();
}

}  // namespace

std::vector<CLI::ConfigItem> ConfigFile::from_config(std::istream& input) const {
  toml::table table;
  try {
    table = toml::parse(ReadText(input));
  } catch (const toml::parse_error& error) {
    Refuse(absl::StrCat("line ", error.source().begin.line, " is not TOML, whose text is UTF-8 ",
                        "and whose strings are quoted: ", std::string(error.description())));
  }
  std::vector<CLI::ConfigItem> items;
  std::set<std::string> names;
  for (const auto& [key, value] : table) {
    const std::string spelling(key.str());
    if (value.is_table()) Refuse("[" + spelling + "]: keys stand in no section");
    CLI::ConfigItem item;
    item.name = absl::StrReplaceAll(spelling, {{"_", "-"}});
    const CLI::Option* flag = app_.get_option_no_throw("--" + item.name);
    if (flag == nullptr || !flag->get_configurable()) {
      Refuse("'" + spelling + "' is not a key; the keys are the flags of kilnd --help");
    }
    if (!names.insert(item.name).second) Refuse("'" + item.name + "' is given twice");
    if (const toml::array* list = value.as_array()) {
      if (flag->get_multi_option_policy() != CLI::MultiOptionPolicy::TakeAll) {
        Refuse("'" + spelling + "' takes one value, not a list");
      }
      for (const toml::node& element : *list) item.inputs.push_back(ToArgument(element));
    } else {
      item.inputs.push_back(ToArgument(value));
    }
    if (!item.inputs.empty()) items.push_back(std::move(item));
  }
  return items;
}

std::string ConfigFile::ReadText(std::istream& input) const {
  std::string text(kMaxConfigBytes + 1, '\0');
  text.resize(input.read(text.data(), std::ssize(text)).gcount());
  if (input.bad()) Refuse("it cannot be read");
  if (!input.eof()) Refuse(absl::StrCat("it is longer than ", kMaxConfigBytes, " bytes"));
  // TOML has no line end of a lone carriage return, but editors do.
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
}

void ConfigFile::Refuse(const std::string& why) const {
  throw CLI::ValidationError(app_.get_config_ptr()->as<std::string>(), why);
}

}  // namespace kiln::daemon
