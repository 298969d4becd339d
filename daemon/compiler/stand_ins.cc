#include "daemon/compiler/stand_ins.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/sha256.h"

namespace kiln::compiler {
namespace {

constexpr char kPreludeText[] = R"(
#pragma nv_diag_suppress 161  // NVCC passes over the pragmas of host compilers in silence.

#include "math.h"
#include "stdint.h"

#if __has_include(<cuda.h>)
#include <cuda.h>  // For CUtensorMap, which CUTLASS brings in only under NVCC.
#endif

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

// The types are CCCL's, and are repeated for an NVRTC that was installed with no headers.
constexpr char kStdintText[] = R"(
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
using intptr_t = int64_t;
using uintptr_t = uint64_t;
using uint = unsigned;
using ushort = unsigned short;
#if __has_include(<cuda/std/cstdint>)
#include <cuda/std/cstdint>
#endif
)";

// NVRTC has the functions built in.
constexpr char kMathText[] = R"(
#pragma nv_diag_suppress 47  // <cuda/std/cmath> defines the first two again, in other words.
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 3
#define KILN_FLOAT_OF_BITS(bits) __int_as_float(bits)
#else
#define KILN_FLOAT_OF_BITS(bits) __builtin_bit_cast(float, bits)  // A constant expression.
#endif
#define INFINITY KILN_FLOAT_OF_BITS(0x7f800000)
#define NAN KILN_FLOAT_OF_BITS(0x7fc00000)
#define HUGE_VALF INFINITY
#define HUGE_VAL static_cast<double>(INFINITY)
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

Headers MakeStandIns() {
  constexpr char kIntoStd[] =
      "namespace cuda::std {}\nnamespace std { using namespace ::cuda::std; }\n";
  Headers headers = {
      {kPrelude, kPreludeText},
      {"stdint.h", kStdintText},
      {"math.h", kMathText},
      {"float.h", FloatText()},
      {"limits.h", "#include <cuda/std/climits>\n"},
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
      {"cstdlib", "namespace std { using ::abs, ::free, ::malloc, ::size_t; }\n"},
      {"cstring", "namespace std { using ::memcpy, ::memset, ::size_t; }\n"},
      {"cfloat", "#include \"float.h\"\n"},
      {"cstdint", "#include \"stdint.h\"\n#include \"cstddef\"\n"},
      // CCCL has had these functions for longer than it has had this header.
      {"algorithm",
       absl::StrCat("#if __has_include(<cuda/std/algorithm>)\n#include <cuda/std/algorithm>\n"
                    "#else\n#include <cuda/std/__algorithm_>\n#endif\n",
                    kIntoStd)},
  };
  for (const char* name : {"array",    "bit",        "climits",
                           "cmath",    "complex",    "concepts",
                           "cstddef",  "functional", "initializer_list",
                           "iterator", "limits",     "numbers",
                           "numeric",  "optional",   "ratio",
                           "span",     "tuple",      "type_traits",
                           "utility",  "variant"}) {
    headers[name] = absl::StrCat("#include <cuda/std/", name, ">\n", kIntoStd);
  }
  for (auto& [name, text] : headers) text.insert(0, "#pragma once\n");
  return headers;
}

}  // namespace

const Headers& StandIns() {
  static const Headers* const headers = new Headers(MakeStandIns());
  return *headers;
}

const std::string& StandInsDigest() {
  static const std::string* const digest = [] {
    Sha256 hash;
    for (const auto& [name, text] : StandIns()) hash.AddField(name).AddField(text);
    return new std::string(hash.Finish());
  }();
  return *digest;
}

}  // namespace kiln::compiler
