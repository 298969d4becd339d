#include "client/shims/arguments.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "client/autostart/environment.h"
#include "client/shims/options.h"

namespace kiln::nvcc {
namespace {

absl::Status Uncacheable(const std::string& word, const char* fault) {
  return absl::UnimplementedError(absl::StrCat(Quote(word), " ", fault));
}

// This is an option with the value that its own word holds, if any.
struct Spelled {
  const Option* option = nullptr;
  std::optional<std::string> value;
};

Spelled ReadOption(const std::string& word) {
  const size_t equals = word.find('=');
  if (const Option* option = FindOption(word.substr(0, equals))) {
    if (equals == std::string::npos) return {option};
    return {option->takes_value ? option : nullptr, word.substr(equals + 1)};
  }
  // Other letters also begin the names of options that are not known here.
  const bool is_count = word.find_first_not_of("0123456789", 2) == std::string::npos;
  if (word.size() > 2 && (absl::StrContains("IDUL", word[1]) || is_count)) {
    const Option* option = FindOption(word.substr(0, 2));
    if (option != nullptr && option->takes_value) return {option, word.substr(2)};
  }
  return {};
}

class Parser {
 public:
  // Only the command line's own words may name the source and the outputs.
  absl::Status Read(const Words& words, bool own) {
    for (auto next = words.begin(); next != words.end();) {
      const auto first = next++;
      bool names_output = false;
      if (!first->starts_with("-")) {
        sources_.push_back(*first);
      } else {
        auto [option, value] = ReadOption(*first);
        if (option == nullptr) return Uncacheable(*first, "is not an option that Kiln caches");
        if (option->takes_value && !value) {
          if (next == words.end()) return Uncacheable(*first, "has no value");
          value = *next++;
        }
        KILN_RETURN_IF_ERROR(Take(*option, value.value_or("")));
        names_output = option->role >= Role::kOutput && option->role <= Role::kPhonyTargets;
      }
      if (names_output && !own) return Uncacheable(*first, "is in one of nvcc's variables");
      Words& kept = result_.without_outputs;
      if (own && !names_output) kept.insert(kept.end(), first, next);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Arguments> Finish() && {
    if (result_.product.empty()) return absl::UnimplementedError("the command links");
    if (sources_.size() != 1) return absl::UnimplementedError("the command has several inputs");
    const std::filesystem::path source = result_.source = sources_.front();
    if (source.extension() != ".cu" && result_.ValuesOf("x").empty()) {
      return Uncacheable(source, "is not a CUDA source");
    }
    KILN_RETURN_IF_ERROR(CheckPath(source));
    if (wants_depfile_ == result_.depfile.empty()) {
      return absl::UnimplementedError("-MD and -MF are cached only together");
    }
    if (result_.output.empty()) {
      const std::string extension = result_.product == "compile" ? "o" : result_.product;
      result_.output = source.filename().replace_extension(extension);
    }
    for (const std::string& path : {result_.source, result_.output, result_.depfile}) {
      std::error_code absent;
      if (path == "-" || is_other(std::filesystem::status(path, absent))) {
        return Uncacheable(path, "is not a regular file");
      }
    }
    if (result_.depfile_target.empty()) result_.depfile_target = result_.output;
    if (result_.host_compiler.empty()) result_.host_compiler = autostart::Variable("NVCC_CCBIN");
    return std::move(result_);
  }

 private:
  // nvcc runs its tools through a shell, which would read these.
  static absl::Status CheckPath(const std::string& path) {
    if (path.find_first_of("\"\\$`\n") == std::string::npos) return absl::OkStatus();
    return Uncacheable(path, "holds a character that a shell reads");
  }

  static absl::Status AddPaths(const std::string& list, Words& paths) {
    for (const absl::string_view path : absl::StrSplit(list, ',', absl::SkipEmpty())) {
      paths.emplace_back(path);
    }
    return CheckPath(list);
  }

  static absl::Status SetOnce(const Option& option, const std::string& value, std::string& field) {
    if (!field.empty() && field != value) return Uncacheable(option.name, "is given in two ways");
    field = value;
    return absl::OkStatus();
  }

  absl::Status AddKeyed(const Option& option, const std::string& value) {
    const std::string spelled =
        absl::StrCat("--", option.name, option.takes_value ? "=" : "", value);
    if ((option.allows != nullptr && !option.allows(value)) ||
        value.find_first_of("$`") != std::string::npos) {
      return Uncacheable(spelled, "is not an option that Kiln caches");
    }
    result_.options.push_back(spelled);
    return absl::OkStatus();
  }

  absl::Status Take(const Option& option, const std::string& value) {
    switch (option.role) {
      case Role::kProduct:
        return SetOnce(option, option.name, result_.product);
      case Role::kOutput:
        return SetOnce(option, value, result_.output);
      case Role::kDepfile:
        return SetOnce(option, value, result_.depfile);
      case Role::kDepfileTarget:
        return SetOnce(option, value, result_.depfile_target);
      case Role::kHostCompiler:
        return SetOnce(option, value, result_.host_compiler);
      case Role::kIncludeFolders:
        return AddPaths(value, result_.include_folders);
      case Role::kSystemFolders:
        return AddPaths(value, result_.system_folders);
      case Role::kPreIncludes:
        return AddPaths(value, result_.pre_includes);
      case Role::kKeyed:
        return AddKeyed(option, value);
      case Role::kThreads:
        if (!absl::SimpleAtoi(value, &result_.threads)) return Uncacheable(value, "is no number");
        break;
      case Role::kWantDepfile:
        wants_depfile_ = true;
        break;
      case Role::kPhonyTargets:
        result_.phony_targets = true;
        break;
      case Role::kIgnored:
        break;
    }
    return absl::OkStatus();
  }

  Arguments result_;
  Words sources_;
  bool wants_depfile_ = false;
};

absl::Status ReadVariable(const char* name, Parser& parser) {
  const std::string flags = autostart::Variable(name);
  if (flags.find_first_of("\"'\\") != std::string::npos) return Uncacheable(name, "holds a quote");
  return parser.Read(absl::StrSplit(flags, absl::ByAnyChar(" \t\n"), absl::SkipEmpty()), false);
}

}  // namespace

absl::StatusOr<Arguments> Arguments::Parse(const Words& words) {
  const auto names_cuda = [](const std::string& word) {
    return word.ends_with(".cu") || word == "cu" || word.ends_with("x=cu");
  };
  if (std::ranges::none_of(words, names_cuda)) {
    return absl::NotFoundError("the command compiles no CUDA source");
  }
  Parser parser;
  KILN_RETURN_IF_ERROR(ReadVariable("NVCC_PREPEND_FLAGS", parser));
  KILN_RETURN_IF_ERROR(parser.Read(words, true));
  KILN_RETURN_IF_ERROR(ReadVariable("NVCC_APPEND_FLAGS", parser));
  return std::move(parser).Finish();
}

Words Arguments::ValuesOf(const std::string& name) const {
  const std::string start = "--" + name + "=";
  Words values;
  for (const std::string& option : options) {
    if (option.starts_with(start)) values.push_back(option.substr(start.size()));
  }
  return values;
}

}  // namespace kiln::nvcc
