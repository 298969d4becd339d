// What plain nvcc builds, `kiln compile` builds by default, to code that means the same.

#include "tests/compiler/command_fixture.h"

namespace kiln::compiler {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class LikeNvccTest : public CompileCommandTest {
 protected:
  // Defines the kernel after `opening`, which gives VALUE its meaning.
  testing::RunResult Compile(const std::string& opening, Words flags = {}) {
    Write("k.cu", opening + "\n__global__ void k(int* out) { *out = VALUE; }\n");
    std::filesystem::remove(Path("k.ptx"));
    flags.insert(flags.begin(), {"compile", "k.cu", "--ptx", "-o", "k.cubin"});
    return Kiln(flags);
  }

  void ExpectRightCodeFrom(const std::string& backend, const std::string& opening,
                           const Words& flags = {}) {
    EXPECT_THAT(Compile(opening, flags).output, HasSubstr(" " + backend + " ")) << opening;
    EXPECT_THAT(Read("k.ptx"), HasSubstr(" 111;")) << opening;
  }

  // The first line of the error, which holds the cure.
  std::string Cure(const std::string& opening, Words flags = {}) {
    flags.emplace_back("-DVALUE=1");
    const testing::RunResult run = Compile(opening, flags);
    EXPECT_EQ(run.exit_code, 1) << run.output;
    return run.output.substr(0, run.output.find('\n'));
  }

  void StartWithoutNvcc() {
    const Toolkit toolkit = FindToolkit("");
    InstallNvrtc(Path("toolkit/lib"));
    std::filesystem::create_directory_symlink(toolkit.include_directories.at(0),
                                              Path("toolkit/include"));
    daemon_.options().flags.push_back("--toolkit=" + Path("toolkit"));
    daemon_.Start();
  }
};

constexpr char kHostProgram[] =
    "#include <bitset>\n#define VALUE 111\nint main() { return std::bitset<3>().count(); }";

TEST_F(LikeNvccTest, SourceThatNvrtcCannotTakeGoesToNvccOnce) {
  daemon_.Start();
  ExpectRightCodeFrom("nvcc", kHostProgram);
  EXPECT_THAT(Compile(kHostProgram).output, HasSubstr("cached"));
  ExpectRightCodeFrom("nvcc",
                      "#ifdef __NVCC__\n#define VALUE 111\n#else\n#define VALUE 222\n#endif");
  EXPECT_THAT(Cure(kHostProgram, {"--compiler=nvrtc"}), HasSubstr("choose nvcc"));
}

TEST_F(LikeNvccTest, AllOfCubCompilesAndListsNoKernelOfItsOwn) {
  daemon_.Start();
  EXPECT_THAT(Compile("#include <cub/cub.cuh>\n#define VALUE 111").output,
              AllOf(HasSubstr("_Z1kPi"), Not(HasSubstr("EmptyKernel"))));
}

TEST_F(LikeNvccTest, WithNoNvccTheErrorSaysWhatToChange) {
  StartWithoutNvcc();
  const auto both_cures = AllOf(HasSubstr("#ifndef __CUDACC_RTC__"), HasSubstr("nvidia-cuda-nvcc"));
  EXPECT_THAT(Cure("#include <vector>"), both_cures);
  EXPECT_THAT(Cure("__host__ void report() {}"), both_cures);
  EXPECT_THAT(Cure("#include <vector>\n#include <cub/cub.cuh>"),
              HasSubstr("<cub/block/block_reduce.cuh>"));
  EXPECT_THAT(Cure("__global__ void g() {}\nint main() { g<<<1, 1>>>(); }"), both_cures);
}

TEST_F(LikeNvccTest, HeadersAreFoundWhereverThePreprocessorAsksForThem) {
  StartWithoutNvcc();
  const std::string choice = "\n#define VALUE 111\n#else\n#define VALUE 222\n#endif";
  Write("tuning.h", "");
  Write("own/value.h", "#define VALUE 111\n");
  Write("own/asks.h", "#if !__has_include(\"tuning.h\")" + choice);
  ExpectRightCodeFrom("nvrtc", "#if __has_include(\"tuning.h\")" + choice);
  ExpectRightCodeFrom("nvrtc", "#include \"tuning.h\"\n#include \"own/asks.h\"");
  ExpectRightCodeFrom("nvrtc", "#define HAS(x) __has_include(x)\n#if HAS(\"tuning.h\")" + choice);
  ExpectRightCodeFrom("nvrtc", "#define NAME \"tuning.h\"\n#if __has_include(NAME)" + choice);
  ExpectRightCodeFrom("nvrtc", "#include CONFIG", {"-DCONFIG=\"own/value.h\""});
  ExpectRightCodeFrom("nvrtc", "#include \"" + Path("own/value.h") + "\"");
}

TEST_F(LikeNvccTest, WhatBareNvrtcTakesStillCompiles) {
  StartWithoutNvcc();
  for (const char* opening :
       {"typedef unsigned long long uint64_t;", "struct uint {}; constexpr float M_PI = 3;",
        "struct CUtensorMap { char bytes[128]; };", "enum { INT_MAX, INFINITY };"}) {
    ExpectRightCodeFrom("nvrtc-no-pch", opening, {"-DVALUE=111"});
  }
  ExpectRightCodeFrom("nvrtc", "#define VALUE (N + 107)", {"-D", "N=4", "-l", "lib"});
}

TEST_F(LikeNvccTest, TakesNvccsFlags) {
  daemon_.Start();
  Write("own/value.h",
        "#include <type_traits>\n#define VALUE (__cplusplus == 201402 ? 111 : 222)\n");
  const testing::RunResult run =
      Compile("#include <value.h>\n__global__ void sine(float* x) { *x = sinf(*x); }",
              {"-O3", "-arch=sm_80", "-std=c++14", "--use_fast_math", "-Xptxas", "-v", "-lineinfo",
               "-cubin", "-isystem", "own", "-Xcompiler", "-fPIC"});
  EXPECT_THAT(Read("k.ptx"), AllOf(HasSubstr(" 111;"), HasSubstr(".target sm_80"),
                                   HasSubstr("sin.approx"), HasSubstr(".loc")))
      << run.output;
  Compile("#define VALUE 1", {"-gencode", "arch=compute_86,code=sm_86", "-gencode",
                              "arch=compute_86,code=compute_86"});
  EXPECT_THAT(Read("k.ptx"), HasSubstr(".target sm_86"));
}

TEST_F(LikeNvccTest, AMistakenFlagIsNamed) {
  EXPECT_THAT(Kiln({"compile", "--kernal", "k", "k.cu"}).output,
              HasSubstr("not k and k.cu; these were read as compiler options: --kernal"));
  EXPECT_THAT(Kiln({"compile", "k.cu", "-ptx", "-o", "k.ptx"}).output, HasSubstr("NAME.cubin"));
  EXPECT_THAT(
      Kiln({"compile", "k.cu", "-arch=sm_80", "-gencode=arch=compute_90,code=sm_90"}).output,
      HasSubstr("compile once for each of sm_80, sm_90"));
  for (const char* list :
       {"-gencode=arch=compute_80,code=[sm_80,sm_90]",
        "-gencode=arch=compute_80,code=[sm_80, sm_90]", "-arch=compute_80,compute_90"}) {
    EXPECT_THAT(Kiln({"compile", "k.cu", list}).output,
                HasSubstr("compile once for each of sm_80, sm_90"));
  }
}

TEST_F(LikeNvccTest, ForgottenLibraryAndOverloadNameTheirCures) {
  daemon_.Start();
  EXPECT_THAT(Cure("#include <vector>\n#include <absent/ops.cuh>"),
              AllOf(HasSubstr("absent/ops.cuh was not found"), HasSubstr("--library NAME=DIR"),
                    Not(HasSubstr("host code"))));
  const std::string overload = "__global__ void k(float*) {}";
  EXPECT_THAT(Cure(overload, {"-k", "k"}), HasSubstr("(void(*)(float*, int))scale"));
  ExpectRightCodeFrom("nvrtc", overload, {"-DVALUE=111", "-k", "(void(*)(int*))k"});
}

TEST_F(LikeNvccTest, DeviceSideLaunchAndMissingInstructionNameTheirCures) {
  daemon_.Start();
  EXPECT_THAT(Cure("__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }"),
              HasSubstr("a kernel cannot launch another"));
  EXPECT_THAT(Cure("__global__ void fence() { asm volatile(\"wgmma.fence.sync.aligned;\"); }",
                   {"-arch=sm_80", "--compiler=nvrtc"}),
              HasSubstr("an instruction is not in sm_80"));
}

TEST_F(LikeNvccTest, EditedSystemHeaderGivesNewCode) {
  // This gcc has one more system folder, and is a script that a confined compile could not follow.
  Write("bin/gcc", absl::StrCat("#!/bin/sh\nexec ", FindToolkit("").host_compiler, " -isystem ",
                                Path("system"), " \"$@\"\n"));
  std::filesystem::permissions(Path("bin/gcc"), std::filesystem::perms::owner_all);
  Write("system/value.h", "#define VALUE 222\n");
  daemon_.options().environment = {"PATH=" + Path("bin")};
  daemon_.options().flags.push_back("--toolkit=" + FindToolkit("").root);
  daemon_.options().command.insert(daemon_.options().command.begin(), WITHOUT_LANDLOCK_PATH);
  daemon_.Start();
  Compile("#include <value.h>");
  EXPECT_THAT(Read("k.ptx"), HasSubstr(" 222;"));
  Write("system/value.h", "#define VALUE 111\n");
  ExpectRightCodeFrom("nvcc", "#include <value.h>");
}

}  // namespace kiln::compiler
