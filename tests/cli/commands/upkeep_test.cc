// What an operator is told when the cache is damaged, too small or misconfigured.
#include <filesystem>

#include "tests/cli/commands/cli_test.h"

namespace kiln::testing {
namespace {

using ::testing::Not;

class UpkeepTest : public CliTest {
 protected:
  void RestartWith(const Strings& flags) {
    daemon_.Stop();
    daemon_.options().flags = flags;
    daemon_.Start();
  }

  void PrewarmTwoKernels() const {
    for (const char* dtype : {"fp8", "bf16"}) {
      KilnJson({"prewarm", "--shape", "8x256x256", "--dtype", dtype});
    }
  }

  void DamageAStoredCubin() {
    daemon_.Stop();
    std::string bytes = Read("state/store.db");
    Write("state/store.db", bytes.replace(bytes.find("\177ELF"), 1, "?"));
    daemon_.Start();
  }

  std::string Doctor() const { return Kiln({"doctor"}).out; }
};

TEST_F(UpkeepTest, VerifyFailsOnceOnADamagedCubin) {
  PrewarmTwoKernels();
  DamageAStoredCubin();
  EXPECT_THAT(Kiln({"verify"}), Fails(1, "damaged"));
  EXPECT_EQ(Kiln({"verify"}).exit_code, 0);
  EXPECT_THAT(Doctor(), HasSubstr("damage was set aside 1 time"));
}

TEST_F(UpkeepTest, AnEmptyExportReplacesNoBundleThatHasKernels) {
  for (int twice = 0; twice < 2; ++twice) EXPECT_EQ(KilnJson({"export", "a.kiln"})["entries"], 0);
  PrewarmTwoKernels();
  EXPECT_EQ(KilnJson({"export", "a.kiln"})["entries"], 2);
  const std::string bundle = Read("a.kiln");
  EXPECT_THAT(Kiln({"export", "--pinned", "a.kiln"}), Fails(1, "no pinned kernel to export"));
  EXPECT_EQ(Read("a.kiln"), bundle);
}

TEST_F(UpkeepTest, ExportFailsRatherThanLeaveOutADamagedKernel) {
  PrewarmTwoKernels();
  DamageAStoredCubin();
  EXPECT_THAT(Kiln({"export", "all.kiln"}), Fails(1, "prewarm again"));
  EXPECT_FALSE(std::filesystem::exists(daemon_.dir() / "all.kiln"));
  PrewarmTwoKernels();
  EXPECT_EQ(KilnJson({"export", "all.kiln"})["entries"], 2);
}

TEST_F(UpkeepTest, ABundleThatIsDamagedWhileServedIsNamed) {
  PrewarmTwoKernels();
  KilnJson({"export", "live.kiln"});
  KilnJson({"gc", "--all"});
  RestartWith({"--bundle", daemon_.dir() / "live.kiln", "--toolkit", daemon_.dir().path()});
  EXPECT_EQ(KilnJson({"verify"})["checked"], 2);

  const std::string sound = Read("live.kiln");
  Write("live.kiln", std::string(sound.size(), '\0'));
  const std::string complaint = "live.kiln was changed or damaged";
  EXPECT_THAT(Kiln({"get", "--shape", "8x256x256"}), Fails(1, complaint));
  EXPECT_THAT(Doctor(), HasSubstr(complaint));
  EXPECT_THAT(Kiln({"verify"}), Fails(1, complaint));

  Write("live.kiln", sound);
  EXPECT_EQ(Kiln({"verify"}).exit_code, 0);
  EXPECT_THAT(Doctor(), Not(HasSubstr(complaint)));
}

TEST_F(UpkeepTest, DoctorSaysWhenPinsLeaveNoRoom) {
  KilnJson({"prewarm", "--shape", "8x256x256", "--pin"});
  RestartWith({"--max-cache-size", std::to_string(Stat("bytes") + 1000)});
  EXPECT_THAT(Doctor(), Not(HasSubstr("keeps nothing new")));
  KilnJson({"get", "--shape", "8x256x256", "--dtype", "bf16"});
  EXPECT_THAT(Doctor(), HasSubstr("pinned entries fill the store"));

  EXPECT_THAT(Kiln({"pin", "--all"}), Fails(2, "--remove --all"));
  EXPECT_THAT(Kiln({"pin", "--remove"}), Fails(2, "KEY"));
  EXPECT_EQ(KilnJson({"pin", "--remove", "--all"})["source_keys"].size(), 1);
  EXPECT_THAT(Doctor(), Not(HasSubstr("keeps nothing new")));
  EXPECT_EQ(KilnJson({"gc", "--unused-days", "0"})["entries"], 0);
}

TEST_F(UpkeepTest, ImportSaysWhatTheCacheHadNoRoomFor) {
  PrewarmTwoKernels();
  KilnJson({"export", "two.kiln"});
  RestartWith({"--max-cache-size", std::to_string(Stat("bytes") - 1000)});
  EXPECT_THAT(Kiln({"import", "two.kiln"}).err, HasSubstr("kept only 1 of 2 kernels"));
  EXPECT_THAT(Kiln({"import", "two.kiln", "--pin"}).err,
              AllOf(HasSubstr("pins now overfill"), Not(HasSubstr("kept only"))));
  EXPECT_EQ(Stat("entries"), 2);
}

TEST_F(UpkeepTest, DoctorCallsTheFleetCacheBeforeAnyMissHas) {
  Write("key", "a secret that the nodes share\n");
  RestartWith({"--remote", "unix://" + daemon_.dir() / "typo.sock", "--remote-key-file",
               daemon_.dir() / "key"});
  EXPECT_THAT(Doctor(), HasSubstr("check --remote"));
}

}  // namespace
}  // namespace kiln::testing
