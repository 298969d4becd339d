#include "client/shims/options.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace kiln::nvcc {
namespace {

using Starts = std::initializer_list<absl::string_view>;

bool StartsWithOneOf(absl::string_view text, Starts starts) {
  return std::ranges::any_of(starts, [&](auto start) { return absl::StartsWith(text, start); });
}

// Checks each option in a list that nvcc hands to another tool, through a shell.
template <bool (*IsKnown)(absl::string_view)>
bool AllAre(absl::string_view list) {
  for (absl::string_view word : absl::StrSplit(list, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    if (word.size() > 2 && absl::ConsumePrefix(&word, "\"")) absl::ConsumeSuffix(&word, "\"");
    const bool is_number = word.find_first_not_of("0123456789") == word.npos;
    if (word.find_first_of("/@<>|;&*?") != word.npos || !(is_number || IsKnown(word))) return false;
  }
  return true;
}

bool IsHostOption(absl::string_view word) {
  if (word == "-Wp" || word == "-Wa" || absl::StrContains(word, "native")) return false;
  return word == "-g" || word == "-w" ||
         StartsWithOneOf(word, {"-W",
                                "-O",
                                "-D",
                                "-U",
                                "-m",
                                "-std=",
                                "-pthread",
                                "-pedantic",
                                "-fPIC",
                                "-fpic",
                                "-fPIE",
                                "-fno-",
                                "-fvisibility",
                                "-fconcepts",
                                "-fopenmp",
                                "-fpermissive",
                                "-fexceptions",
                                "-frtti",
                                "-fwrapv",
                                "-ffast-math",
                                "-fstrict-",
                                "-funroll-",
                                "-fomit-frame-pointer",
                                "-ffunction-sections",
                                "-fdata-sections",
                                "-fstack-protector",
                                "-fdiagnostics-color",
                                "-ftemplate-",
                                "-fconstexpr-"});
}

bool IsPtxasOption(absl::string_view word) {
  absl::ConsumePrefix(&word, "-");
  absl::ConsumePrefix(&word, "-");
  return word == "v" || word == "w" ||
         StartsWithOneOf(word, {"verbose",
                                "O",
                                "opt-level",
                                "warn",
                                "Werror",
                                "disable-warnings",
                                "suppress-",
                                "register-usage-level",
                                "regUsageLevel",
                                "maxrregcount",
                                "minnctapersm",
                                "maxntid",
                                "dlcm",
                                "dscm",
                                "flcm",
                                "fscm",
                                "def-load-cache",
                                "def-store-cache",
                                "allow-expensive-optimizations",
                                "split-compile",
                                "fmad",
                                "lineinfo",
                                "generate-line-info"});
}

bool IsFrontEndOption(absl::string_view word) {
  return StartsWithOneOf(word, {"--diag_", "--display_error_number"});
}

bool IsFatbinOption(absl::string_view word) {
  return StartsWithOneOf(word, {"-compress", "--compress"});
}

bool IsNotLocalGpu(absl::string_view arch) { return !absl::StrContains(arch, "native"); }
bool IsFalse(absl::string_view value) { return value == "false"; }
bool IsCuda(absl::string_view language) { return language == "cu"; }

constexpr Option Switch(const char* name, const char* short_name = nullptr,
                        Role role = Role::kKeyed) {
  return {name, short_name != nullptr ? short_name : name, false, role};
}

constexpr Option Valued(const char* name, const char* short_name = nullptr,
                        Role role = Role::kKeyed) {
  return {name, short_name != nullptr ? short_name : name, true, role};
}

constexpr Option Checked(const char* name, const char* short_name,
                         bool (*allows)(absl::string_view)) {
  return {name, short_name, true, Role::kKeyed, allows};
}

constexpr std::array kOptions = {
    Switch("compile", "c", Role::kProduct),
    Switch("cubin", "cubin", Role::kProduct),
    Switch("ptx", "ptx", Role::kProduct),
    Switch("fatbin", "fatbin", Role::kProduct),
    Valued("output-file", "o", Role::kOutput),
    Switch("generate-dependencies-with-compile", "MD", Role::kWantDepfile),
    Valued("dependency-output", "MF", Role::kDepfile),
    Valued("dependency-target-name", "MT", Role::kDepfileTarget),
    Switch("generate-dependency-targets", "MP", Role::kPhonyTargets),
    Valued("compiler-bindir", "ccbin", Role::kHostCompiler),
    Valued("include-path", "I", Role::kIncludeFolders),
    Valued("system-include", "isystem", Role::kSystemFolders),
    Valued("pre-include", "include", Role::kPreIncludes),
    Valued("threads", "t", Role::kThreads),
    Valued("library", "l", Role::kIgnored),
    Valued("library-path", "L", Role::kIgnored),

    Checked("x", "x", IsCuda),
    Checked("gpu-architecture", "arch", IsNotLocalGpu),
    Checked("relocatable-device-code", "rdc", IsFalse),
    Checked("compiler-options", "Xcompiler", AllAre<IsHostOption>),
    Checked("ptxas-options", "Xptxas", AllAre<IsPtxasOption>),
    Checked("cudafe-options", "Xcudafe", AllAre<IsFrontEndOption>),
    Checked("fatbin-options", "Xfatbin", AllAre<IsFatbinOption>),

    Valued("define-macro", "D"),
    Valued("undefine-macro", "U"),
    Valued("optimize", "O"),
    Valued("Ofast-compile", "Ofc"),
    Valued("gpu-code", "code"),
    Valued("generate-code", "gencode"),
    Valued("machine", "m"),
    Valued("entries", "e"),
    Valued("jump-table-density", "jtd"),
    Valued("brief-diagnostics", "brief-diag"),
    Valued("std"),
    Valued("dopt"),
    Valued("maxrregcount"),
    Valued("ftz"),
    Valued("prec-div"),
    Valued("prec-sqrt"),
    Valued("fmad"),
    Valued("default-stream"),
    Valued("cudart"),
    Valued("split-compile"),
    Valued("compress-mode"),
    Valued("frandom-seed"),
    Valued("ftemplate-backtrace-limit"),
    Valued("ftemplate-depth"),
    Valued("static-global-template-stub"),
    Valued("device-entity-has-hidden-visibility"),
    Valued("device-stack-protector"),
    Valued("Werror"),
    Valued("diag-error"),
    Valued("diag-suppress"),
    Valued("diag-warn"),

    Switch("debug", "g"),
    Switch("device-debug", "G"),
    Switch("generate-line-info", "lineinfo"),
    Switch("disable-warnings", "w"),
    Switch("resource-usage", "res-usage"),
    Switch("source-in-ptx", "src-in-ptx"),
    Switch("no-exceptions", "noeh"),
    Switch("display-error-number", "err-no"),
    Switch("no-display-error-number", "no-err-no"),
    Switch("m64"),
    Switch("shared"),
    Switch("use_fast_math"),
    Switch("expt-relaxed-constexpr"),
    Switch("expt-extended-lambda"),
    Switch("extended-lambda"),
    Switch("extra-device-vectorization"),
    Switch("keep-device-functions"),
    Switch("restrict"),
    Switch("no-compress"),
    Switch("allow-unsupported-compiler"),
    Switch("forward-unknown-to-host-compiler"),
    Switch("forward-unknown-to-host-linker"),
    Switch("forward-unknown-opts"),
    Switch("Wreorder"),
    Switch("Wdefault-stream-launch"),
    Switch("Wmissing-launch-bounds"),
    Switch("Wext-lambda-captures-this"),
    Switch("Wno-deprecated-declarations"),
    Switch("Wno-deprecated-gpu-targets"),
};

}  // namespace

const Option* FindOption(absl::string_view spelling) {
  const bool is_long = absl::ConsumePrefix(&spelling, "--");
  if (!is_long && !absl::ConsumePrefix(&spelling, "-")) return nullptr;
  const auto found = std::ranges::find_if(kOptions, [&](const Option& option) {
    return spelling == (is_long ? option.name : option.short_name);
  });
  return found == kOptions.end() ? nullptr : &*found;
}

}  // namespace kiln::nvcc
