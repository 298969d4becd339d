#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <sstream>

#include "tests/compiler/fixture.h"
#include "tests/support/process.h"

namespace kiln::compiler {
namespace {

// The children of `parent` that have not exited.
std::vector<pid_t> LiveChildren(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& process : std::filesystem::directory_iterator("/proc")) {
    const std::string stat = testing::ReadFile(process.path() / "stat");
    char state = 0;
    pid_t its_parent = 0;
    std::istringstream(stat.substr(stat.rfind(')') + 1)) >> state >> its_parent;
    if (its_parent == parent && state != 'Z') children.push_back(std::stoi(stat));
  }
  return children;
}

pid_t ForkServerPid() { return LiveChildren(getpid()).at(0); }

void KillAndAwait(pid_t pid, pid_t parent) {
  kill(pid, SIGKILL);
  ASSERT_TRUE(
      testing::Eventually([&] { return std::ranges::count(LiveChildren(parent), pid) == 0; }));
}

// Includes a pipe that nobody writes.
Job HangingJob(const testing::TempDir& dir, Backend backend) {
  mkfifo((dir / "pipe").c_str(), 0600);
  Job job = ScaleJob(1, backend);
  job.body += "#include \"" + dir / "pipe" + "\"\n";
  return job;
}

// Waits for a line of `generations` processes below `root`, and returns it.
std::vector<pid_t> AwaitDescendants(pid_t root, size_t generations) {
  std::vector<pid_t> line;
  EXPECT_TRUE(testing::Eventually([&] {
    line.clear();
    for (auto next = LiveChildren(root); !next.empty(); next = LiveChildren(next[0])) {
      line.push_back(next[0]);
    }
    return line.size() >= generations;
  }));
  return line;
}

bool HasExited(pid_t pid) {
  return testing::ReadFile(absl::StrCat("/proc/", pid, "/maps")).empty();
}

}  // namespace

TEST_F(CompilerTest, WorkersStartOnDemandPersistAndEndWithTheCompiler) {
  compiler();
  EXPECT_THAT(LiveChildren(getpid()), ::testing::IsEmpty());
  MustCompile(ScaleJob(1));
  const std::vector<pid_t> workers = LiveChildren(ForkServerPid());
  ASSERT_EQ(workers.size(), 1);
  MustCompile(ScaleJob(2));
  EXPECT_EQ(LiveChildren(ForkServerPid()), workers);
  EXPECT_THAT(testing::ReadFile("/proc/self/maps"),
              ::testing::Not(::testing::HasSubstr("libnvrtc")));

  Restart();
  EXPECT_THAT(LiveChildren(getpid()), ::testing::IsEmpty());
  EXPECT_NE(kill(workers[0], 0), 0);
}

TEST_F(CompilerTest, CrashFailsOneRequestWhileOthersGoOn) {
  Compiler& shared = compiler();
  auto doomed = std::async([&] { return shared.Compile(HangingJob(dir_, Backend::kNvrtcNoPch)); });
  MustCompile(ScaleJob(2));
  // Nothing shows which worker has the doomed job, or whether one has taken it yet.
  while (doomed.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    for (const pid_t worker : LiveChildren(ForkServerPid())) kill(worker, SIGKILL);
  }
  EXPECT_THAT(doomed.get(), FailsWith(absl::StatusCode::kAborted, "crashed (SIGKILL)"));
  MustCompile(ScaleJob(3));
}

TEST_F(CompilerTest, DeathOfAnIdleWorkerOrOfTheirParentFailsNoRequest) {
  const std::string cubin = MustCompile(ScaleJob(1)).cubin;
  KillAndAwait(LiveChildren(ForkServerPid()).at(0), ForkServerPid());
  EXPECT_TRUE(MustCompile(ScaleJob(1, Backend::kNvrtcNoPch)).cubin == cubin);
  const bool had_pch = MustCompile(ScaleJob(1)).used_pch;

  // The new parent's workers cannot use the old precompiled header, and come to replace it.
  KillAndAwait(ForkServerPid(), getpid());
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(MustCompile(ScaleJob(1)).cubin == cubin);
  EXPECT_EQ(MustCompile(ScaleJob(1)).used_pch, had_pch);
}

TEST_P(EveryBackend, HangIsStoppedAtTheDeadlineAndLeavesNoProcess) {
  options_.deadline = std::chrono::milliseconds(500);
  EXPECT_THAT(compiler().Compile(HangingJob(dir_, GetParam())),
              FailsWith(absl::StatusCode::kDeadlineExceeded, "time limit of 0.5 s"));
  EXPECT_THAT(LiveChildren(ForkServerPid()), ::testing::IsEmpty());
  // The replacement is held to the same short limit, which a busy machine may miss.
  EXPECT_TRUE(testing::Eventually(
      [&] { return compiler().Compile(ScaleJob(1, Backend::kNvrtcNoPch)).ok(); }));
}

TEST_P(EveryBackend, BlowUpIsStoppedAtTheMemoryLimit) {
  options_.memory_limit_bytes = 256 << 20;
  Job job = ScaleJob(1, GetParam());
  job.body += kTemplateBlowUp;
  EXPECT_THAT(compiler().Compile(job),
              FailsWith(absl::StatusCode::kResourceExhausted, "memory limit of 256 MiB"));
  MustCompile(ScaleJob(1, GetParam()));
}

TEST_P(EveryBackend, BusyWorkersDieWithAKilledDaemon) {
  const pid_t daemon = fork();
  ASSERT_GE(daemon, 0);
  if (daemon == 0) _exit(compiler().Compile(HangingJob(dir_, GetParam())).ok());
  // The fork server and a worker; then nvcc, a shell, gcc and its preprocessor, or all but the
  // shell.
  const std::vector<pid_t> family = AwaitDescendants(daemon, GetParam() == Backend::kNvcc ? 5 : 2);
  kill(daemon, SIGKILL);
  waitpid(daemon, nullptr, 0);
  EXPECT_TRUE(testing::Eventually([&] { return std::ranges::all_of(family, HasExited); }));
}

}  // namespace kiln::compiler
