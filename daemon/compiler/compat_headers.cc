#include "daemon/compiler/compat_headers.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/sha256.h"

namespace kiln::compiler {
namespace {

constexpr char kPreambleText[] = R"(
#pragma nv_diag_suppress 161  // NVCC passes over the pragmas of host compilers in silence.
#pragma nv_diag_suppress 47   // CCCL defines some of the macros below again, in other words.

#include "limits.h"
#include "math.h"
#include "stdint.h"

// Templates, so that they yield to the toolkit's own if a source includes those.
template <int = 0>
__device__ inline void cudaGridDependencySynchronize() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}
template <int = 0>
__device__ inline void cudaTriggerProgrammaticLaunchCompletion() {
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}
)";

constexpr char kTensorMapText[] = R"(
#if __has_include(<cuda.h>)
#include <cuda.h>
#endif
)";

constexpr char kLimitsText[] = R"(
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#if '\377' < 0
#define CHAR_MIN SCHAR_MIN
#define CHAR_MAX SCHAR_MAX
#else
#define CHAR_MIN 0
#define CHAR_MAX UCHAR_MAX
#endif
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295U
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX 9223372036854775807L
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 9223372036854775807LL
#define ULLONG_MAX 18446744073709551615ULL
)";

// This is a signed type of <stdint.h>, which has an unsigned twin, and its width in glibc and in
// CCCL.
struct IntegerType {
  const char* name;
  int bits;
  int native_bits = bits;
};

constexpr IntegerType kIntegerTypes[] = {
    {"int8", 8},       {"int16", 16},          {"int32", 32},          {"int64", 64},
    {"int_least8", 8}, {"int_least16", 16},    {"int_least32", 32},    {"int_least64", 64},
    {"int_fast8", 8},  {"int_fast16", 64, 16}, {"int_fast32", 64, 32}, {"int_fast64", 64},
    {"intptr", 64},    {"intmax", 64}};

// Returns `format` for each type, with its name as $0.
std::string ForEachInteger(absl::string_view format) {
  std::string text;
  for (const IntegerType& type : kIntegerTypes) {
    for (const char* sign : {"", "u"}) {
      absl::SubstituteAndAppend(&text, format, absl::StrCat(sign, type.name, "_t"));
    }
  }
  return text;
}

// Returns the types and macros of <stdint.h>: glibc's, as under NVCC, or those that CCCL gives
// NVRTC.
std::string IntegersText(bool native) {
  struct Spelling {
    const char* type;
    const char* limits;
    const char* suffix;
    const char* unsigned_suffix;
  };
  const std::map<int, Spelling> by_bits = {
      {8, {"char", "CHAR", "", ""}},
      {16, {"short", "SHRT", "", ""}},
      {32, {"int", "INT", "", "##U"}},
      {64, native ? Spelling{"long long", "LLONG", "##LL", "##ULL"}
                  : Spelling{"long", "LONG", "##L", "##UL"}}};
  std::string text =
      "#define SIZE_MAX ULONG_MAX\n#define PTRDIFF_MIN LONG_MIN\n#define PTRDIFF_MAX LONG_MAX\n";
  for (const IntegerType& type : kIntegerTypes) {
    const Spelling& spelling = by_bits.at(native ? type.native_bits : type.bits);
    const std::string macro = absl::AsciiStrToUpper(type.name);
    absl::SubstituteAndAppend(&text,
                              "typedef signed $1 $0_t;\ntypedef unsigned $1 u$0_t;\n"
                              "#define $2_MIN $4$3_MIN\n#define $2_MAX $4$3_MAX\n"
                              "#define U$2_MAX U$3_MAX\n",
                              type.name, spelling.type, macro, spelling.limits,
                              type.bits == 8 ? "S" : "");
    if (absl::StrContains(macro, '_') || macro == "INTPTR") continue;
    absl::SubstituteAndAppend(&text, "#define $0_C(x) x$1\n#define U$0_C(x) x$2\n", macro,
                              spelling.suffix, spelling.unsigned_suffix);
  }
  return text;
}

// Some of the toolkit's headers declare the integer types for NVRTC, with long long where glibc has
// long, so that overloads and specialisations would choose otherwise than under NVCC. This includes
// such a header, and has it declare them under other names.
std::string WithIntegersRenamed(absl::string_view header) {
  return absl::StrCat(ForEachInteger("#define $0 __kiln_native_$0\n"), "#include_next <", header,
                      ">\n", ForEachInteger("#undef $0\n"));
}

// CCCL names the types in its inline namespace, which version 3.1 opens with another macro.
constexpr char kIntoCcclText[] = R"(
#ifdef _CCCL_BEGIN_NAMESPACE_CUDA_STD
_CCCL_BEGIN_NAMESPACE_CUDA_STD
$0_CCCL_END_NAMESPACE_CUDA_STD
#else
_LIBCUDACXX_BEGIN_NAMESPACE_STD
$0_LIBCUDACXX_END_NAMESPACE_STD
#endif
)";

Headers MakeOverrides() {
  Headers headers = {
      {"cuda/std/cstdint",
       absl::StrCat("#include <cuda/std/version>\n#include <cuda/std/climits>\n",
                    WithIntegersRenamed("cuda/std/cstdint"), IntegersText(false),
                    absl::Substitute(kIntoCcclText, ForEachInteger("using ::$0;\n")))}};
  for (const char* name : {"cuda_awbarrier.h", "cuda_awbarrier_primitives.h", "cuda_pipeline.h",
                           "cuda_pipeline_primitives.h"}) {
    headers[name] = WithIntegersRenamed(name);
  }
  for (auto& [name, text] : headers) text.insert(0, "#pragma once\n");
  return headers;
}

// NVRTC has the functions built in.
constexpr char kMathText[] = R"(
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 3
#define KILN_FLOAT_OF_BITS(bits) __int_as_float(bits)
#else
#define KILN_FLOAT_OF_BITS(bits) __builtin_bit_cast(float, bits)  // A constant expression.
#endif
#define INFINITY KILN_FLOAT_OF_BITS(0x7f800000)
#define NAN KILN_FLOAT_OF_BITS(0x7fc00000)
#define HUGE_VALF INFINITY
#define HUGE_VAL static_cast<double>(INFINITY)
// CCCL would make these numbers, and CUTLASS could then not declare them as names.
enum { FP_NAN, FP_INFINITE, FP_ZERO, FP_SUBNORMAL, FP_NORMAL };
#define FP_NAN FP_NAN
#define FP_INFINITE FP_INFINITE
#define FP_ZERO FP_ZERO
#define FP_SUBNORMAL FP_SUBNORMAL
#define FP_NORMAL FP_NORMAL
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
)";

// CCCL defines the numbers under the compiler's names, and in some versions no others.
std::string FloatText() {
  std::string text = "#include <cuda/std/cfloat>\n#include <cuda/std/climits>\n#ifndef FLT_MAX\n";
  for (const char* type : {"FLT", "DBL"}) {
    for (const char* limit : {"MIN", "MAX", "EPSILON", "DIG", "MANT_DIG", "MIN_EXP", "MAX_EXP"}) {
      absl::SubstituteAndAppend(&text, "#define $0_$1 __$0_$1__\n", type, limit);
    }
  }
  return text + "#endif\n";
}

Headers MakeCompatHeaders() {
  constexpr char kIntoStd[] =
      "namespace cuda::std {}\nnamespace std { using namespace ::cuda::std; }\n";
  Headers headers = {
      {"stdint.h",
       absl::StrCat("#include \"limits.h\"\n#ifdef __KILN_NATIVE_TYPES\n", IntegersText(true),
                    "#else\n", IntegersText(false),
                    "#endif\ntypedef unsigned uint;\ntypedef unsigned short ushort;\n")},
      {"math.h", kMathText},
      {"float.h", FloatText()},
      {"limits.h", kLimitsText},
      {"climits", "#include \"limits.h\"\n"},
      {"stddef.h", "#include <cuda/std/cstddef>\n"},
      {"inttypes.h", "#include \"stdint.h\"\n"},
      // What a kernel can use of these is built in.
      {"assert.h", ""},
      {"stdbool.h", ""},
      {"stdio.h", ""},
      {"stdlib.h", ""},
      {"string.h", ""},
      {"cassert", ""},
      {"cstdio", "namespace std { using ::printf; }\n"},
      {"cstdlib", "namespace std { using ::abs; using ::free; using ::malloc; using ::size_t; }\n"},
      {"cstring", "namespace std { using ::memcpy; using ::memset; using ::size_t; }\n"},
      {"cfloat", "#include \"float.h\"\n"},
      {"cstdint", absl::StrCat("#include \"stdint.h\"\nnamespace std {\n",
                               "using ::size_t;\nusing ::ptrdiff_t;\n",
                               ForEachInteger("using ::$0;\n"), "}\n")},
      // CCCL has had these functions for longer than it has had this header.
      {"algorithm",
       absl::StrCat("#if __has_include(<cuda/std/algorithm>)\n#include <cuda/std/algorithm>\n"
                    "#else\n#include <cuda/std/__algorithm_>\n#endif\n",
                    kIntoStd)},
  };
  for (const char* name :
       {"array", "bit", "cmath", "complex", "concepts", "cstddef", "functional", "initializer_list",
        "iterator", "limits", "numbers", "numeric", "optional", "ratio", "span", "tuple",
        "type_traits", "utility", "variant"}) {
    headers[name] = absl::StrCat("#include <cuda/std/", name, ">\n", kIntoStd);
  }
  for (auto& [name, text] : headers) text.insert(0, "#pragma once\n");
  return headers;
}

}  // namespace

const Headers& CompatHeaders() {
  static const Headers* const headers = new Headers(MakeCompatHeaders());
  return *headers;
}

const Headers& Overrides() {
  static const Headers* const headers = new Headers(MakeOverrides());
  return *headers;
}

std::string PreambleText(const Job& job) {
  // CUTLASS brings in CUtensorMap only under NVCC. Others are spared the many names of <cuda.h>.
  const auto uses_tensor_maps = [](const std::string& text) {
    return absl::StrContains(text, "CUtensorMap");
  };
  const bool needs_driver_types = !job.libraries.empty() || AnyFile(job, uses_tensor_maps);
  return absl::StrCat(job.preamble == Preamble::kNative ? "#define __KILN_NATIVE_TYPES\n" : "",
                      kPreambleText, needs_driver_types ? kTensorMapText : "");
}

const std::string& CompatHeadersDigest() {
  static const std::string* const digest = [] {
    Sha256 hash;
    hash.AddField(kPreambleText).AddField(kTensorMapText);
    for (const Headers* headers : {&CompatHeaders(), &Overrides()}) {
      for (const auto& [name, text] : *headers) hash.AddField(name).AddField(text);
    }
    return new std::string(hash.Finish());
  }();
  return *digest;
}

}  // namespace kiln::compiler
