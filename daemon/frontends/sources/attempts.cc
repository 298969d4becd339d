#include "daemon/frontends/sources/attempts.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/directives.h"

namespace kiln::sources {
namespace {

// So begin the macros that NVCC has from gcc and its libraries, and that NVRTC lacks.
constexpr char kHostMacros[] =
    "__NVCC__ __GNU __GXX __GCC __VERSION__ __linux __gnu_ __unix __ELF__ __x86_64 __amd64 "
    "__aarch64 __ARM_ __SSE _LP64 __WORDSIZE __SIZE __INT __UINT __LONG_ __CHAR_ __FLT __DBL "
    "__BYTE_ORDER __ORDER_ __BIG_ENDIAN __LITTLE_ENDIAN BYTE_ORDER BIG_ENDIAN LITTLE_ENDIAN "
    "__ATOMIC_ __STDC_IEC __GLIBC _GLIBCXX _GNU_SOURCE _POSIX_ __cpp_lib_ __has_builtin "
    "__has_attribute RAND_MAX CUDA_DOUBLE_MATH_FUNCTIONS";

// So begin the includes that NVRTC can take seconds to refuse. It would take <complex>, but CCCL
// aligns that type more strictly, which moves the members of a struct.
constexpr char kHostIncludes[] = "<cub/cub.cuh> <thrust/ <iostream> <string> <vector> <complex>";

bool StartsWithOneOf(absl::string_view text, absl::string_view beginnings) {
  for (const absl::string_view beginning : absl::StrSplit(beginnings, ' ')) {
    if (absl::StartsWith(text, beginning)) return true;
  }
  return false;
}

bool IsHostMacro(const std::string& word) {
  // These begin as __INT_MAX__ does, and neither compiler has them.
  if (word.starts_with("__INTEL")) return false;
  return word == "linux" || word == "unix" || StartsWithOneOf(word, kHostMacros);
}

// Returns true if NVRTC could answer a condition otherwise than NVCC, and so build other code in
// silence.
bool AsksAboutHost(const Directive& directive, const compiler::Headers& headers) {
  const auto is_systems = [&](const HeaderName& probed) {
    return !probed.quoted && !headers.contains(probed.name);
  };
  return std::ranges::any_of(ProbedHeaders(directive), is_systems) ||
         (directive.IsCondition() && std::ranges::any_of(WordsOf(directive.argument), IsHostMacro));
}

bool IsWrittenForNvcc(const std::string& file, const compiler::Headers& headers) {
  // A file that asks for NVRTC by name has made its own arrangements.
  const std::string code = WithoutCommentsAndLiterals(file);
  if (absl::StrContains(code, "__CUDACC_RTC__")) return false;
  return absl::StrContains(code, "<<<") ||
         std::ranges::any_of(ScanDirectives(file), [&](const Directive& directive) {
           return directive.name == "include" ? StartsWithOneOf(directive.argument, kHostIncludes)
                                              : AsksAboutHost(directive, headers);
         });
}

}  // namespace

std::vector<Attempt> AttemptsFor(const compiler::Job& job,
                                 std::optional<compiler::Backend> chosen) {
  using compiler::Backend;
  // Mostly it is a mistake that gets this far, and that is not worth a precompiled header.
  constexpr Attempt kNative = {Backend::kNvrtcNoPch, compiler::Preamble::kNative};
  if (chosen == Backend::kNvcc) return {{Backend::kNvcc}};
  if (chosen) return {{*chosen}, kNative};
  const auto for_nvcc = [&](const std::string& file) {
    return IsWrittenForNvcc(file, *job.headers);
  };
  if (AnyFile(job, for_nvcc)) {
    return {{Backend::kNvcc}, {Backend::kNvrtc}, kNative};
  }
  return {{Backend::kNvrtc}, {Backend::kNvcc}, kNative};
}

}  // namespace kiln::sources
