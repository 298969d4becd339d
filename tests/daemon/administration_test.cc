#include "daemon/rpc/administration.h"

#include <utility>

#include "daemon/build/provider.h"
#include "tests/cache/bundle_bytes.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_dir.h"

namespace kiln::daemon {
namespace {

using testing::Must;

// Serves users' sources, each of which "compiles" to itself and the compiler's build.
class EchoService : public compiler::Compiler, public Replayer {
 public:
  static constexpr size_t kCubinBytes = 10'000;

  explicit EchoService(Tiers& tiers) : tiers_(tiers) {}

  absl::StatusOr<compiler::Identity> Identify(compiler::Backend /*backend*/) override {
    return compiler::Identity{build, 13000};
  }
  absl::StatusOr<compiler::Output> Compile(const compiler::Job& job) override {
    return compiler::Output{.cubin = job.body + " by " + build + std::string(kCubinBytes, ' ')};
  }
  int workers() const override { return 1; }

  void Ask(const std::string& source, const Caller& caller = {}) {
    Must(Replay({.request = source}, caller));
    tiers_.history.Record({.kind = "echo", .request = source, .owner = caller.uid});
  }

  absl::StatusOr<std::vector<v1::Artifact>> Replay(const cache::History::Entry& entry,
                                                   const Caller& caller) override {
    const auto keyed = std::make_shared<const KeyedJob>(
        KeyedJob{.job = {.body = entry.request, .untrusted = true}, .source_key = entry.request});
    return provider_.FetchAll({&keyed, 1}, {}, caller);
  }

  std::string build = "old";

 private:
  Tiers& tiers_;
  Provider provider_{tiers_, *this, {}};
};

class AdministrationTest : public ::testing::Test {
 protected:
  void ReplayAll() {
    const v1::HistoryResponse history = Must(administration_.History(admin_));
    for (const auto& entry : history.entries()) {
      v1::ReplayRequest request;
      request.set_id(entry.id());
      Must(administration_.Replay(request, admin_));
    }
  }

  // The source keys, least recently used first.
  std::string Stored() {
    std::string keys;
    for (const cache::Query& query : Must(tiers_.store.Current(false))) keys += query.source_key;
    return keys;
  }

  const Caller admin_ = {.admin = true};
  testing::TempDir dir_;
  Tiers tiers_{dir_.path(), EchoService::kCubinBytes * 7 / 2};
  EchoService service_{tiers_};
  Administration administration_{tiers_, service_, {{"echo", &service_}}, dir_.path()};
};

TEST_F(AdministrationTest, AReplayLeavesAFullStoreAsItWasAndItsKernelsTheirOwners) {
  const Caller author = {.uid = 1000};
  for (const char* source : {"a", "b", "c", "d", "e"}) service_.Ask(source, author);
  ReplayAll();
  EXPECT_EQ(Stored(), "cde");
  service_.Ask("a", author);
  EXPECT_EQ(Stored(), "dea");

  service_.build = "new";
  ReplayAll();
  const auto digests_shown = [&](const Caller& caller) {
    const v1::ListResponse page = Must(administration_.List({}, caller));
    return std::ranges::count_if(page.entries(), [](const auto& entry) {
      return entry.metadata().compiler_build() == "new" && !entry.metadata().cubin_sha256().empty();
    });
  };
  EXPECT_EQ(digests_shown(author), 2);
  EXPECT_EQ(digests_shown({.uid = 1001}), 0);
  EXPECT_EQ(Must(administration_.History({.uid = 1001})).entries_size(), 0);
}

TEST_F(AdministrationTest, AnExportHoldsTheBuildThatWasServedLastThroughUpgradeAndRollback) {
  service_.Ask("a");
  for (const std::string build : {"new", "old", "new"}) {
    service_.build = build;
    ReplayAll();
    std::string bytes;
    Must(administration_.Export({}, [&](const v1::ExportResponse& message) {
      bytes += message.chunk();
      return true;
    }));
    const auto bundle = Must(cache::OpenBundleBytes(bytes));
    EXPECT_EQ(bundle->index().entries_size(), 1);
    EXPECT_TRUE(bundle->Get({"a"}).value().cubin().starts_with("a by " + build));
  }
}

TEST_F(AdministrationTest, AnExportFailsIfAKernelIsEvictedUnderIt) {
  for (const char* source : {"a", "b", "c"}) service_.Ask(source);
  bool first = true;
  const auto evict_two = [&](const v1::ExportResponse& /*message*/) {
    if (std::exchange(first, false)) {
      for (const char* source : {"d", "e"}) service_.Ask(source);
    }
    return true;
  };
  EXPECT_THAT(administration_.Export({}, evict_two),
              testing::FailsWith(absl::StatusCode::kAborted, "evicted"));
}

TEST_F(AdministrationTest, AnExportFailsIfAPinnedKernelOrTheWholeStoreIsMissing) {
  const auto discard = [](const v1::ExportResponse& /*message*/) { return true; };
  v1::ExportRequest pinned;
  pinned.set_pinned_only(true);
  Must(tiers_.store.SetPinned("a", true));
  EXPECT_THAT(administration_.Export(pinned, discard),
              testing::FailsWith(absl::StatusCode::kFailedPrecondition, "pinned kernel a"));
  service_.Ask("a");
  Must(administration_.Export(pinned, discard));

  Tiers in_memory(dir_ / "absent", 1 << 20);
  EXPECT_THAT(Administration(in_memory, service_, {}, dir_.path()).Export({}, discard),
              testing::FailsWith(absl::StatusCode::kFailedPrecondition, "in memory"));
}

}  // namespace
}  // namespace kiln::daemon
