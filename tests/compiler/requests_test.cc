// What becomes of a user's request before any compiler sees it.

#include <sys/stat.h>

#include <random>

#include "daemon/frontends/sources/attempts.h"
#include "daemon/frontends/sources/options.h"
#include "daemon/frontends/sources/prefix.h"
#include "daemon/frontends/sources/request.h"
#include "tests/compiler/fixture.h"

namespace kiln::sources {

using ::testing::ElementsAre;
using testing::FailsWith;
using testing::Must;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(SplitAtIncludes, TakesTheOpeningDirectivesUpToTheLastInclude) {
  const std::vector<std::pair<std::string, std::string>> prefixes = {
      {"#include <a>\nint x;\n#include <b>\n", "#include <a>\n"},
      {"// A licence.\n/* Two\nlines */ # include /**/ <a//b> // Why.\nint x;",
       "\n\n#include <a//b>\n"},
      {"#define A \\\n 1\n#include \"a\"\n#define TILE 4\n", "#define A  1\n\n#include \"a\"\n"},
      {"#define URL \"a//b\"\n#include <a>", "#define URL \"a//b\"\n#include <a>"},
      {"#ifdef A\n#include <a>\n#else\n#endif\nint x;", "#ifdef A\n#include <a>\n#else\n#endif\n"},
      {"#include <a>\n#if A\n#include <b>\nint x;\n#endif\n", "#include <a>\n"},
      {"#include <a>\n#line 7\n#include <b>\n", "#include <a>\n"},
      {"// Hidden: \\\n#include <a>\n", ""},
      {"/*\n#include <a>\n*/", ""},
      {"#define A R\"(\n)\"\n#include <a>\n", ""},
  };
  for (const auto& [source, prefix] : prefixes)
    EXPECT_EQ(SplitAtIncludes(source).prefix, prefix) << source;
}

TEST(SplitAtIncludes, KeepsEveryLineNumberOfAnyText) {
  const std::vector<std::string> pieces = {
      "#include <a>", "#if 1", "#endif", "#define A", "#",    "\n",  "\n",  "\n", "\\\n", "/*",
      "*/",           "//",    "\"",     "'",         "R\"(", ")\"", "1'0", " ",  "\\"};
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string source;
    for (int i = 0; i < 12; ++i) source += pieces[random() % pieces.size()];
    const SplitSource split = SplitAtIncludes(source);
    ASSERT_TRUE(source.ends_with(split.body)) << source;
    ASSERT_EQ(std::ranges::count(split.prefix + split.body, '\n'), std::ranges::count(source, '\n'))
        << source;
  }
}

TEST(CheckOptions, GivesOneSpellingAndOrder) {
  const CheckedOptions checked = Must(CheckOptions(
      {"-O3", "-lineinfo", "-maxrregcount", "64", "-Xptxas", "-v,-O2", "-DA=1", "-D", "B",
       "--diag-suppress=39", "-diag-suppress=177,186", "-std=c++20", "-std=c++17"}));
  EXPECT_THAT(checked.flags,
              ElementsAre("--diag-suppress=39,177,186", "--generate-line-info", "--maxrregcount=64",
                          "--ptxas-options=--opt-level=2", "--std=c++17"));
  EXPECT_THAT(checked.defines, ElementsAre("A=1", "B"));
}

TEST(CheckOptions, RefusesWhatReachesFilesOrPrograms) {
  for (const char* option :
       {"-I/etc", "--pre-include=x", "--create-pch=x", "--time=x", "-ccbin=sh", "@file", "",
        "-Xcompiler=-x", "-Xptxas=-o=x", "-Xptxas=-v,--options-file=x", "--options-file=x",
        "std=c++17", "--maxrregcount=1;ls", "--maxrregcount", "--std=c++17 -I/", "--restrict=x"}) {
    EXPECT_THAT(CheckOptions({option}), FailsWith(kInvalid, "is not allowed")) << option;
  }
}

class MakeJobTest : public ::testing::Test {
 protected:
  MakeJobTest() { request_.set_source("#include <a>\nint x;\n"); }

  absl::StatusOr<compiler::Job> Make() const { return MakeJob(request_, libraries_); }
  void AddHeader(const std::string& name, const std::string& content = "") {
    auto& header = *request_.add_headers();
    header.set_name(name);
    header.set_content(content);
  }

  v1::CompileRequest request_;
  const Libraries libraries_{{{"one", "/"}, {"two", "/"}}};
};

TEST_F(MakeJobTest, FileFromWindowsReadsLikeACleanOne) {
  const compiler::Job clean = Must(Make());
  request_.set_source("\xEF\xBB\xBF#include <a>\r\nint x;\r\n");
  request_.set_file_name("/home/someone/kernel.cu");
  const compiler::Job saved = Must(Make());
  EXPECT_EQ(saved.prefix, clean.prefix);
  EXPECT_EQ(saved.body, clean.body);
  EXPECT_EQ(CodeOptions(saved), CodeOptions(clean));
  request_.set_source(std::string("\xFF\xFEi\0n\0t\0", 8));
  EXPECT_THAT(Make(), FailsWith(kInvalid, "UTF-16"));
}

TEST_F(MakeJobTest, TakesAnyTargetInTheUsualSpellings) {
  for (const auto& [given, arch] :
       {std::pair("9.0", "sm_90a"), {"SM90", "sm_90a"}, {"sm_100a", "sm_100a"}, {"75", "sm_75"}}) {
    request_.set_arch(given);
    EXPECT_EQ(Must(Make()).arch, arch);
  }
  request_.set_arch("sm_90a,x");
  EXPECT_THAT(Make(), FailsWith(kInvalid, R"(arch "sm_90a,x")"));
}

TEST_F(MakeJobTest, HeadersStayInsideTheirFolder) {
  for (const char* name : {"../a.h", "a/../../b.h", "/tmp/a.h", "", ".", "a/", "a\nb"}) {
    request_.clear_headers();
    AddHeader(name);
    EXPECT_THAT(Make(), FailsWith(kInvalid, "header name")) << name;
  }
  request_.clear_headers();
  AddHeader("a");
  AddHeader("a/b");
  EXPECT_THAT(Make(), FailsWith(kInvalid, "both a file and a folder"));
  AddHeader("./a", "other");
  EXPECT_THAT(Make(), FailsWith(kInvalid, "given twice"));
}

TEST_F(MakeJobTest, NamesTheBadItemOrTheLimit) {
  const v1::CompileRequest good = request_;
  const auto expect_refusal = [&](const std::string& text) {
    EXPECT_THAT(Make(), FailsWith(kInvalid, text));
    request_ = good;
  };
  request_.add_defines("A=1\n#include <x>");
  expect_refusal("on one line");
  request_.add_kernels(" ");
  expect_refusal("is not a name");
  request_.add_libraries("three");
  expect_refusal(R"(no header library "three" (it has one, two))");
  AddHeader("a", std::string(kMaxTextBytes, ' '));
  expect_refusal("8 MiB");
  request_.add_kernels(std::string(kMaxItemBytes + 1, 'k'));
  expect_refusal("longer than 4096 bytes");
  for (int i = 0; i <= kMaxListLength; ++i) request_.add_defines("A");
  expect_refusal("longer than 256");
}

TEST_F(MakeJobTest, NvccGoesFirstWhereNvrtcCouldReadASourceOtherwise) {
  AddHeader("mine.h");
  const auto goes_to_nvcc = [&](const char* source) {
    request_.set_source(source);
    return AttemptsFor(Must(Make()), std::nullopt).front().backend == compiler::Backend::kNvcc;
  };
  for (const char* source :
       {"void f() { k<<<1, 1>>>(); }", "#ifdef __NVCC__\n#endif", "#include <complex>",
        "#include <thrust/sort.h>", "#define HAS_SPAN __has_include(<span>)",
        "#if 0\n#elif defined(__GNUC__)\n#endif", "#if __has_include(<vector>)\n#endif"}) {
    EXPECT_TRUE(goes_to_nvcc(source)) << source;
  }
  for (const char* source :
       {"// k<<<1, 1>>>();", "auto text = \"<<<\";", "#ifdef __CUDA_ARCH__\n#endif",
        "#include <string.h>", "#if __has_include(<mine.h>) || __has_include(\"absent.h\")\n#endif",
        "#ifndef __CUDACC_RTC__\nvoid f() { k<<<1, 1>>>(); }\n#endif"}) {
    EXPECT_FALSE(goes_to_nvcc(source)) << source;
  }
  AddHeader("host.h", "#ifdef __linux__\n#endif");
  EXPECT_TRUE(goes_to_nvcc("#include \"host.h\""));
}

TEST(Libraries, DigestFollowsContentAndNamesButNotPlaceOrTime) {
  const testing::TempDir dir;
  for (const std::string root : {"a", "b"}) {
    testing::WriteFile(dir / root + "/nested/x.h", "1");
    std::filesystem::create_directory_symlink("..", dir / root + "/nested/loop");
    mkfifo((dir / root + "/pipe").c_str(), 0600);
  }
  const Libraries libraries({{"a", dir / "a"}, {"b", dir / "b"}});
  const auto now = [&](const char* name) { return Must(libraries.Named({name})).at(0); };
  const auto original = now("a");
  EXPECT_EQ(now("b").digest, original.digest);
  EXPECT_TRUE(original.check_unchanged().ok());

  const auto time = std::filesystem::last_write_time(dir / "a/nested/x.h");
  testing::WriteFile(dir / "a/nested/x.h", "2");
  std::filesystem::last_write_time(dir / "a/nested/x.h", time);
  EXPECT_NE(now("a").digest, original.digest);
  EXPECT_TRUE(absl::IsAborted(original.check_unchanged()));
  testing::WriteFile(dir / "a/nested/x.h", "1");
  EXPECT_EQ(now("a").digest, original.digest);
  std::filesystem::rename(dir / "a/nested/x.h", dir / "a/nested/y.h");
  EXPECT_NE(now("a").digest, original.digest);

  std::filesystem::remove_all(dir / "a");
  EXPECT_THAT(libraries.Named({"a"}),
              FailsWith(absl::StatusCode::kFailedPrecondition, "cannot list"));
}

}  // namespace kiln::sources
