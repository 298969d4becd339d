// Users' sources through the real compilers.

#include <cstdlib>

#include "daemon/compiler/versions.h"
#include "daemon/compiler/worker/sandbox.h"
#include "daemon/frontends/sources/request.h"
#include "tests/compiler/fixture.h"

namespace kiln::compiler {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class UserSourceTest : public CompilerTest, public ::testing::WithParamInterface<const char*> {
 protected:
  UserSourceTest() {
    options_.allow_unconfined = true;
    request_.set_compiler(GetParam());
    request_.set_file_name("mine.cu");
    std::filesystem::create_directory(dir_ / "library");
    request_.add_libraries("library");
  }

  absl::StatusOr<Output> Compile(const std::string& source,
                                 const std::vector<std::string>& kernels = {}) {
    request_.set_source(source);
    request_.mutable_kernels()->Assign(kernels.begin(), kernels.end());
    return compiler().Compile(JobOfRequest());
  }
  Job JobOfRequest() {
    const Job job = Must(sources::MakeJob(request_, libraries_));
    return Must(sources::JobFor({job.backend}, job, compiler(), libraries_));
  }
  void AddHeader(const std::string& name, const std::string& content) {
    auto& header = *request_.add_headers();
    header.set_name(name);
    header.set_content(content);
  }
  bool HasPch() {
    return GetParam() == std::string("nvrtc") &&
           Must(compiler().Identify(Backend::kNvrtc)).toolkit_version >= kFirstWithPch;
  }

  v1::CompileRequest request_;
  const sources::Libraries libraries_{
      {{"library", dir_ / "library"}, {"cutlass", CUTLASS_INCLUDE}}};
};

INSTANTIATE_TEST_SUITE_P(, UserSourceTest, ::testing::Values("nvrtc", "nvcc"),
                         [](const auto& info) { return info.param; });

TEST_P(UserSourceTest, InstantiatesKernelsAndDescribesThem) {
  request_.set_want_ptx(true);
  request_.add_defines("PICK(a, b)=b");
  request_.add_defines("TEXT=\"it's $(not) a `command`, \\\"ok\\\"\"");
  const Output output = Must(Compile(R"(
    struct Three { char bytes[3]; };
    static_assert(sizeof(TEXT) == 30);
    namespace app {
    template <typename T, int N> __global__ void fill(T* out, T value, Three, bool) { out[N] = PICK(0, value); }
    }
    extern "C" __global__ void plain() { int unused; })",
                                     {"app::fill<double, 2>", "plain", "&app::fill<short, 1>"}));
  ASSERT_EQ(output.kernels.size(), 3);
  EXPECT_EQ(output.kernels[0].name, "_ZN3app4fillIdLi2EEEvPT_S1_5Threeb");
  EXPECT_THAT(output.kernels[0].parameter_bytes, ElementsAre(8, 8, 3, 1));
  EXPECT_EQ(output.kernels[1].name, "plain");
  EXPECT_THAT(output.kernels[1].parameter_bytes, ElementsAre());
  EXPECT_THAT(output.kernels[2].parameter_bytes, ElementsAre(8, 2, 3, 1));
  EXPECT_THAT(output.ptx, HasSubstr(".entry plain("));
  EXPECT_THAT(output.log, HasSubstr("mine.cu(7): warning"));
  EXPECT_EQ(output.cubin.find("kiln_lowered_name"), std::string::npos);
}

TEST_P(UserSourceTest, TakesEveryAllowedOption) {
  for (const char* option :
       {"-std=c++17", "--use_fast_math", "--fmad=false", "--ftz=true", "--prec-div=true",
        "--prec-sqrt=true", "--maxrregcount=64", "--restrict", "--extra-device-vectorization",
        "-lineinfo", "-w", "--diag-suppress=177,550",
        "-Xptxas=-O2,--register-usage-level=10,--allow-expensive-optimizations=true",
        "-Xptxas=-dlcm=cg,-warn-spills,-warn-lmem-usage"}) {
    request_.add_options(option);
  }
  request_.set_want_ptx(true);
  const std::string source =
      "static_assert(__cplusplus == 201703); __global__ void k(float* x) { *x = sinf(*x); }";
  EXPECT_THAT(Must(Compile(source)).ptx, HasSubstr("sin.approx"));
  request_.clear_options();
  for (const char* option : {"-std=c++17", "-G"}) request_.add_options(option);
  EXPECT_THAT(Must(Compile(source)).cubin, HasSubstr(".debug_info"));
}

TEST_P(UserSourceTest, ErrorsShowTheUsersFileAndLine) {
  AddHeader("parts/bad.cuh", "\nstatic_assert(sizeof(int) == WIDTH);\n");
  request_.add_defines("WIDTH=3");
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(Compile("// Mine.\n#include <cstdint>\n\nint f() { return nope; }"),
              FailsWith(kInvalid, "mine.cu(4): error"));
  const absl::Status in_header = Compile("#include \"parts/bad.cuh\"\n").status();
  EXPECT_TRUE(std::string(in_header.message()).starts_with("parts/bad.cuh(2): error")) << in_header;
  const std::string only_template =
      "template <int> __global__ void k() {}\n__device__ int variable;";
  EXPECT_THAT(Compile(only_template), FailsWith(kInvalid, "yields no kernel"));
  EXPECT_THAT(Compile(only_template, {"absent<1>"}),
              FailsWith(kInvalid, "\"absent\" is undefined"));
  EXPECT_THAT(Compile(only_template, {"&variable"}),
              FailsWith(kInvalid, "&variable is not a __global__ function"));
}

TEST_P(UserSourceTest, CodeWrittenForNvccCompilesUnchanged) {
  std::string source;
  for (const char* header : {"cstdint",
                             "stdint.h",
                             "type_traits",
                             "utility",
                             "limits",
                             "cmath",
                             "math.h",
                             "cfloat",
                             "float.h",
                             "climits",
                             "cstddef",
                             "cstdio",
                             "cstdlib",
                             "cstring",
                             "cassert",
                             "assert.h",
                             "array",
                             "tuple",
                             "algorithm",
                             "concepts",
                             "bit",
                             "numeric",
                             "functional",
                             "optional",
                             "cuda.h",
                             "cuda_runtime.h",
                             "cuda_bf16.h",
                             "cuda_fp8.h",
                             "cooperative_groups.h"}) {
    absl::StrAppend(&source, "#include <", header, ">\n");
  }
  source += R"(
    #pragma clang diagnostic ignored "-Wunknown-attributes"
    constexpr int Twice(__int128_t x) { return 2 * x; }
    template <typename T> requires std::is_floating_point_v<T> && std::floating_point<T>
    __global__ void k(const __grid_constant__ CUtensorMap map, T* out, std::uint32_t n, int64_t offset) {
      cudaGridDependencySynchronize();
      const std::array<T, Twice(2)> values = {-INFINITY, FLT_MAX, T(M_PI), std::numeric_limits<T>::max()};
      const auto [low, high] = std::make_pair(std::min<std::size_t>(n, INT_MAX), UINT32_MAX);
      assert(low < high);
      T value = std::sqrt(values[low % 4]) + std::abs(out[0]) + sqrt(out[1]) + __bfloat162float(__float2bfloat16(out[2]));
      cooperative_groups::this_thread_block().sync();
      out[offset] = std::move(value);
      cudaTriggerProgrammaticLaunchCompletion();
    })";
  request_.set_want_ptx(true);
  const Output output = Must(Compile(source, {"k<float>"}));
  EXPECT_THAT(output.kernels.at(0).parameter_bytes, ElementsAre(128, 8, 4, 8));
  EXPECT_THAT(output.ptx, HasSubstr("griddepcontrol.wait"));
  EXPECT_EQ(output.log, "");
  // NVCC declares these with no include at all.
  Must(Compile(
      "__global__ void k(float* x, int32_t) { cudaGridDependencySynchronize(); *x = INFINITY; }"));
}

TEST_P(UserSourceTest, CubCompilesAndFurtherInstantiationsShareThePch) {
  const std::string source = testing::ReadFile(EXAMPLE_KERNELS "/row_sums.cu");
  EXPECT_FALSE(Must(Compile(source, {"row_sums<float, 256>"})).used_pch);
  const Output second = Must(Compile(source + "// Another ending.\n", {"row_sums<int, 128>"}));
  EXPECT_EQ(second.used_pch, HasPch());
  EXPECT_GT(second.static_shared_bytes, 0);
  EXPECT_EQ(second.log, "");
}

TEST_P(UserSourceTest, HeadersSeeTheNameAndLinesOfTheSourceThatIncludesThem) {
  request_.set_want_ptx(true);
  AddHeader("who.h", "constexpr int kNameBytes = sizeof(__BASE_FILE__);");
  const std::string source = R"(#if __LINE__ == 1
    #define LINE 1000
    #else
    #define LINE 2000
    #endif
    #include "who.h"
    __global__ void k(int* out) { out[0] = LINE; out[1] = kNameBytes; })";
  EXPECT_THAT(Must(Compile(source)).ptx, HasSubstr(" 1000;"));
  EXPECT_THAT(Must(Compile("\n" + source)).ptx, HasSubstr(" 2000;"));
  if (!HasPch()) return;
  request_.set_file_name(std::string(73, 'a') + ".cu");
  EXPECT_THAT(Must(Compile(source)).ptx, HasSubstr(" 77;"));
}

TEST_P(UserSourceTest, IntegerTypesAreNvccsWhicheverHeaderComesFirst) {
  for (const char* header :
       {"cstdint", "cuda/std/cstdint", "cuda_pipeline.h", "cooperative_groups.h"}) {
    const absl::Status status = Compile(absl::StrCat("#include <", header, R"(>
      #include <stdint.h>
      template <class, class> constexpr bool kSame = false;
      template <class T> constexpr bool kSame<T, T> = true;
      static_assert(kSame<int64_t, long> && kSame<uint64_t, size_t> && kSame<uintptr_t, size_t>);
      static_assert(kSame<decltype(INT64_C(1)), long> && kSame<int_fast32_t, long>);
      __global__ void k() {})"))
                                    .status();
    EXPECT_TRUE(status.ok()) << header << ": " << status;
  }
}

TEST_P(UserSourceTest, DialectIsCxx17UnlessTheSourceNeedsMore) {
  request_.set_want_ptx(true);
  const std::string kernel = "__global__ void k(long* out) { *out = __cplusplus; }";
  EXPECT_THAT(
      Must(Compile("__device__ float lerp(float, float, float) { return 0; }" + kernel)).ptx,
      HasSubstr(" 201703;"));
  EXPECT_THAT(Must(Compile("template <class> concept Any = true;" + kernel)).ptx,
              HasSubstr(" 202002;"));
}

TEST_P(UserSourceTest, ShortDefinesLeaveTheCompilersOwnHeadersAlone) {
  for (const char* define : {"N=4", "T=float", "size=2", "NDEBUG"}) request_.add_defines(define);
  request_.set_want_ptx(true);
  const std::string ptx =
      Must(Compile("__global__ void k(T* out) { assert(*out); out[size] = N; }")).ptx;
  EXPECT_THAT(ptx, ::testing::Not(HasSubstr("assertfail")));
}

TEST_P(UserSourceTest, WordsInASourceDoNotChangeTheKindOfItsError) {
  for (const char* line :
       {"int x = ; // catastrophic error: out of memory", "#error out of memory",
        "static_assert(false, \"std::bad_alloc: No space left on device\");",
        "#error Unsupported gpu architecture: invalid value for --gpu-architecture"}) {
    const absl::Status status = Compile(absl::StrCat(line, "\n__global__ void k() {}")).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  }
}

TEST_P(UserSourceTest, CmathLeavesALibraryFreeToNameTheClassesOfFloats) {
  Must(Compile(R"(#include <cmath>
    #ifdef __CUDACC_RTC__
    namespace library { enum { FP_NAN, FP_INFINITE }; }
    #endif
    __global__ void k(int* out) { *out = FP_NORMAL; })"));
}

TEST_P(UserSourceTest, CmathMayPrecedeCutlass) {
  request_.add_libraries("cutlass");
  Must(
      Compile("#include <cmath>\n#include <cutlass/half.h>\n"
              "__global__ void k(cutlass::half_t* x) { *x = *x * *x; }"));
}

TEST_P(UserSourceTest, CuteCompiles) {
  request_.add_libraries("cutlass");
  request_.set_want_ptx(true);
  EXPECT_THAT(
      Must(Compile(testing::ReadFile(EXAMPLE_KERNELS "/cute_gemm.cu"), {"cute_gemm<64, 64>"})).ptx,
      HasSubstr("mma.sync"));
}

TEST_P(UserSourceTest, HeadersFindTheirOwnNeighboursFirst) {
  AddHeader("util.h", "constexpr int kTop = 1;");
  AddHeader("part/util.h", "constexpr int kPart = 2;");
  AddHeader("part/all.h", "#include \"util.h\"\n#include \"../util.h\"");
  testing::WriteFile(dir_ / "library/lib/util.h", "constexpr int kLibrary = 3;");
  testing::WriteFile(dir_ / "library/lib/math.h", "#include \"util.h\"");
  testing::WriteFile(dir_ / "library/lib/all.h", "#include \"math.h\"");
  Must(
      Compile("#include \"part/all.h\"\n#include <lib/all.h>\n"
              "__global__ void k() { static_assert(kTop + kPart + kLibrary == 6); }"));
}

TEST_P(UserSourceTest, CannotReadOutsideItsLibraries) {
  if (!CanConfine()) GTEST_SKIP() << "this kernel has no Landlock";
  testing::WriteFile(dir_ / "private/file.h", "classified");
  std::filesystem::create_symlink(dir_ / "private/file.h", dir_ / "library/link.h");
  for (const std::string& line :
       {"#include \"" + dir_ / "private/file.h\"", std::string("#include <../private/file.h>"),
        std::string("#include <link.h>"), "#line 1 \"" + dir_ / "private/file.h\"\n#error"}) {
    const absl::Status status = Compile(line + "\n__global__ void k() {}").status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    EXPECT_THAT(status.ToString(), ::testing::Not(HasSubstr("classified")));
  }
  // A library is readable only by a request that names it.
  testing::WriteFile(dir_ / "library/file.h", "__global__ void k() {}");
  const std::string source = "#include \"" + dir_ / "library/file.h\"";
  Must(Compile(source));
  request_.clear_libraries();
  EXPECT_THAT(Compile(source), FailsWith(absl::StatusCode::kInvalidArgument, "library/file.h"));
}

TEST_P(UserSourceTest, LibraryEditedAfterTheKeyWasTakenGivesNoCodeAndNoPch) {
  const std::string source =
      "#include <value.h>\n__global__ void k() { static_assert(kValue == 1); }";
  testing::WriteFile(dir_ / "library/value.h", "constexpr int kValue = 1;");
  request_.set_source(source);
  const Job job = JobOfRequest();
  testing::WriteFile(dir_ / "library/value.h", "constexpr int kValue = 2;");
  EXPECT_THAT(compiler().Compile(job),
              FailsWith(absl::StatusCode::kAborted, "changed during the compile"));
  testing::WriteFile(dir_ / "library/value.h", "constexpr int kValue = 1;");
  Must(Compile(source));
}

TEST_P(UserSourceTest, OnlyNvrtcCanDoWithNowhereToWrite) {
  options_.directory = "/dev/null/compiler";
  AddHeader("value.h", "#include <cstdint>\nconstexpr std::uint8_t kValue = 1;");
  const absl::Status status =
      Compile("#include \"value.h\"\n__global__ void k(int* x) { *x = kValue; }").status();
  EXPECT_EQ(status.code(), GetParam() == std::string("nvrtc") ? absl::StatusCode::kOk
                                                              : absl::StatusCode::kInternal)
      << status;
}

}  // namespace kiln::compiler
