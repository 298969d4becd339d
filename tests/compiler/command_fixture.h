#pragma once

#include "tests/compiler/fixture.h"
#include "tests/support/test_daemon.h"

namespace kiln::compiler {

// Runs `kiln` in the folder of a real daemon, which each test starts.
class CompileCommandTest : public ::testing::Test {
 protected:
  using Words = std::vector<std::string>;

  CompileCommandTest() {
    Write("lib/outer.h", "#include \"detail/inner.h\"\n");
    Write("lib/detail/inner.h", "constexpr int kValue = 111;\n");
    Write(
        "fill.cu",
        "#include <outer.h>\ntemplate <typename T> __global__ void fill(T* x) { *x = kValue; }\n");
    daemon_.options().flags = {"--library", "lib=" + Path("lib"), "--user-sources=unconfined"};
  }

  std::string Path(const std::string& name) const { return daemon_.dir() / name; }
  void Write(const std::string& name, const std::string& text) {
    testing::WriteFile(Path(name), text);
  }
  std::string Read(const std::string& name) const { return testing::ReadFile(Path(name)); }

  testing::RunResult Kiln(Words words) const {
    words.insert(words.begin(),
                 {"env", "-C", daemon_.dir().path(), KILN_PATH, "--socket", daemon_.socket()});
    return testing::RunToEnd(words);
  }
  std::string Succeeds(const Words& words) const {
    const testing::RunResult run = Kiln(words);
    EXPECT_EQ(run.exit_code, 0) << run.output;
    return run.output;
  }
  std::string CompileFill() const {
    return Succeeds({"compile", "fill.cu", "--arch=sm_90a", "--kernel=fill<int>", "--library=lib",
                     "--ptx", "-o", "fill.cubin"});
  }
  void StartAfresh() {
    daemon_.Stop();
    std::filesystem::remove_all(daemon_.state_dir());
    daemon_.Start();
  }

  testing::TestDaemon daemon_{{.start = false}};
};

}  // namespace kiln::compiler
