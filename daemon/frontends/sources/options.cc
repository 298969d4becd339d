#include "daemon/frontends/sources/options.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace kiln::sources {
namespace {

using Words = std::vector<std::string>;

struct Allowed {
  const char* name;
  const char* short_name;
  // It is "" for none, "N" for a number, "N,..." for several, or else the choices.
  const char* values;
};

constexpr char kBoolean[] = "true|false";

constexpr std::array kCompilerOptions = {
    Allowed{"std", "std", "c++11|c++14|c++17|c++20"},
    Allowed{"use_fast_math", "use_fast_math", ""},
    Allowed{"fmad", "fmad", kBoolean},
    Allowed{"ftz", "ftz", kBoolean},
    Allowed{"prec-div", "prec-div", kBoolean},
    Allowed{"prec-sqrt", "prec-sqrt", kBoolean},
    Allowed{"maxrregcount", "maxrregcount", "N"},
    Allowed{"restrict", "restrict", ""},
    Allowed{"extra-device-vectorization", "extra-device-vectorization", ""},
    Allowed{"generate-line-info", "lineinfo", ""},
    Allowed{"device-debug", "G", ""},
    Allowed{"disable-warnings", "w", ""},
    Allowed{"diag-suppress", "diag-suppress", "N,..."},
};

constexpr std::array kPtxasOptions = {
    Allowed{"opt-level", "O", "0|1|2|3"},
    Allowed{"register-usage-level", "regUsageLevel", "N"},
    Allowed{"allow-expensive-optimizations", "allow-expensive-optimizations", kBoolean},
    Allowed{"def-load-cache", "dlcm", "ca|cg|cs|cv"},
    Allowed{"warn-on-spills", "warn-spills", ""},
    Allowed{"warn-on-local-memory-usage", "warn-lmem-usage", ""},
};

// These are always in force, or are only about host code.
constexpr std::array kCompilerNoOps = {"O0",
                                       "O1",
                                       "O2",
                                       "O3",
                                       "g",
                                       "m64",
                                       "cubin",
                                       "res-usage",
                                       "resource-usage",
                                       "Wno-deprecated-gpu-targets",
                                       "forward-unknown-to-host-compiler",
                                       "expt-relaxed-constexpr",
                                       "expt-extended-lambda",
                                       "extended-lambda",
                                       "default-device",
                                       "device-as-default-execution-space"};

bool IsNumber(absl::string_view text) {
  return !text.empty() && text.size() <= 6 &&
         std::all_of(text.begin(), text.end(), absl::ascii_isdigit);
}

bool Accepts(const Allowed& option, const std::string& value) {
  const absl::string_view values = option.values;
  if (values == "N") return IsNumber(value);
  if (values == "N,...") return std::ranges::all_of(Words(absl::StrSplit(value, ',')), IsNumber);
  return std::ranges::count(Words(absl::StrSplit(values, '|')), value) > 0;
}

std::string Usage(const Allowed& option) {
  return absl::StrCat("--", option.name, *option.values == '\0' ? "" : "=", option.values);
}

absl::Status Refuse(const std::string& word, const std::string& remedy) {
  return absl::InvalidArgumentError(
      absl::StrCat("option ", Quote(word), " is not allowed; ", remedy));
}

// These are the words of a command line, read one option at a time.
class OptionReader {
 public:
  explicit OptionReader(Words words) : words_(std::move(words)) {}

  bool Next() {
    if (next_ == words_.size()) return false;
    word_ = words_[next_++];
    parts_ = absl::StrSplit(absl::StripPrefix(absl::StripPrefix(word_, "-"), "-"),
                            absl::MaxSplits('=', 1));
    if (!absl::StartsWith(word_, "-")) parts_ = {};
    return true;
  }
  const std::string& word() const { return word_; }
  const std::string& name() const { return parts_.first; }
  std::string TakeValue() {
    return absl::StrContains(word_, '=') || next_ == words_.size() ? parts_.second
                                                                   : words_[next_++];
  }

  // Adds the current option to `flags`, under its name.
  absl::Status Check(std::span<const Allowed> table, const std::string& lead,
                     std::map<std::string, std::string>& flags) {
    const auto option = std::ranges::find_if(table, [&](const Allowed& allowed) {
      return name() == allowed.name || name() == allowed.short_name;
    });
    if (option == table.end()) {
      Words usages;
      for (const Allowed& allowed : table) usages.push_back(Usage(allowed));
      return Refuse(word_, absl::StrCat(lead.empty() ? "use -D, -Xptxas, " : "ptxas takes ",
                                        absl::StrJoin(usages, ", ")));
    }
    std::string value = *option->values == '\0' ? parts_.second : TakeValue();
    if (!Accepts(*option, value)) return Refuse(word_, "the form is " + Usage(*option));
    std::string& kept = flags[absl::StrCat(lead, "--", option->name)];
    const bool adds_up = absl::EndsWith(option->values, "...") && !kept.empty();
    kept = adds_up ? absl::StrCat(kept, ",", value) : std::move(value);
    return absl::OkStatus();
  }

 private:
  const Words words_;
  size_t next_ = 0;
  std::string word_;
  std::pair<std::string, std::string> parts_;
};

absl::Status CheckPtxasOptions(const std::string& list, std::map<std::string, std::string>& flags) {
  Words words = absl::StrSplit(list, absl::ByAnyChar(", "));
  for (std::string& word : words) {
    if (word.size() == 3 && absl::StartsWith(word, "-O")) word.insert(2, "=");
  }
  for (OptionReader reader(std::move(words)); reader.Next();) {
    if (reader.name() == "v" || reader.name() == "verbose") continue;
    KILN_RETURN_IF_ERROR(reader.Check(kPtxasOptions, "--ptxas-options=", flags));
  }
  return absl::OkStatus();
}

// Allows those that change nothing of a cubin, which are dropped.
absl::Status CheckHostOptions(const std::string& list) {
  for (const std::string& word : Words(absl::StrSplit(list, absl::ByAnyChar(", ")))) {
    const bool is_warning = absl::StartsWith(word, "-W") && word.size() > 3;
    if (!is_warning && !absl::StartsWith(word, "-O") && word != "-g" && word != "-fPIC" &&
        word != "-fno-strict-aliasing" && !absl::StartsWith(word, "-fvisibility")) {
      return Refuse(word, "Kiln builds no host code, so leave out what -Xcompiler is given");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CheckedOptions> CheckOptions(const std::vector<std::string>& options) {
  CheckedOptions checked;
  std::map<std::string, std::string> flags;
  for (OptionReader reader(options); reader.Next();) {
    if (std::ranges::count(kCompilerNoOps, reader.name()) > 0) continue;
    if (reader.name() == "D" || reader.name() == "define-macro") {
      checked.defines.push_back(reader.TakeValue());
    } else if (absl::StartsWith(reader.word(), "-D")) {
      checked.defines.push_back(reader.word().substr(2));
    } else if (reader.name() == "Xptxas" || reader.name() == "ptxas-options") {
      KILN_RETURN_IF_ERROR(CheckPtxasOptions(reader.TakeValue(), flags));
    } else if (reader.name() == "Xcompiler" || reader.name() == "compiler-options") {
      KILN_RETURN_IF_ERROR(CheckHostOptions(reader.TakeValue()));
    } else if (reader.name() == "rdc" || reader.name() == "relocatable-device-code") {
      if (reader.TakeValue() != "false") {
        return Refuse(reader.word(),
                      "Kiln links nothing, so a source must hold all its device code");
      }
    } else {
      KILN_RETURN_IF_ERROR(reader.Check(kCompilerOptions, "", flags));
    }
  }
  for (const auto& [name, value] : flags) {
    checked.flags.push_back(value.empty() ? name : absl::StrCat(name, "=", value));
  }
  return checked;
}

}  // namespace kiln::sources
