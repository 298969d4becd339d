#include <rapidcheck.h>

#include <algorithm>
#include <list>
#include <set>
#include <sstream>
#include <tuple>
#include <vector>

#include "tests/cache/common.h"

namespace kiln::cache {
namespace {

constexpr int64_t kModelCap = 20'000;

// What the store promises, on a list.
struct StoreModel {
  struct Entry {
    v1::Artifact artifact;
    bool imported;
    const std::string& key() const { return artifact.metadata().source_key(); }
    const std::string& build() const { return artifact.metadata().compiler_build(); }
  };

  int64_t Bytes() const {
    size_t bytes = 0;
    for (const Entry& entry : entries) bytes += entry.artifact.ByteSizeLong();
    return static_cast<int64_t>(bytes);
  }

  void Shrink(int64_t max_bytes) {
    for (auto entry = entries.begin(); entry != entries.end() && Bytes() > max_bytes;) {
      entry = pins.contains(entry->key()) ? std::next(entry) : entries.erase(entry);
    }
  }

  void Put(const Entry& added) {
    Shrink(kModelCap);
    const std::list<Entry> before = entries;
    entries.remove_if(
        [&](const Entry& old) { return old.key() == added.key() && old.build() == added.build(); });
    entries.push_back(added);
    Shrink(kModelCap);
    const bool kept = !entries.empty() && entries.back().key() == added.key() &&
                      entries.back().build() == added.build();
    if (!kept) entries = before;
  }

  std::string Get(const std::string& key, const std::string& build) {
    auto found = std::ranges::find_if(
        entries, [&](const Entry& entry) { return entry.key() == key && entry.build() == build; });
    if (found == entries.end()) {
      found = std::ranges::find_if(
          entries, [&](const Entry& entry) { return entry.key() == key && entry.imported; });
    }
    if (found == entries.end()) return "";
    entries.splice(entries.end(), entries, found);
    return found->artifact.cubin();
  }

  std::list<Entry> entries;  // Least recently used first.
  std::set<std::string> pins;
};

enum Action { kPut, kImport, kGet, kGetAgain, kPin, kUnpin, kGc, kRestart, kActionCount };
using Step = std::tuple<int, int, bool, int>;  // An action, a key, a build and a size.

void RunAgainstModel(const std::vector<Step>& steps) {
  TestStore store(kModelCap);
  StoreModel model;
  for (const auto& [action, key_number, second_build, size] : steps) {
    const std::string key = std::to_string(key_number);
    const std::string build = second_build ? "second" : "first";
    if (action == kPut || action == kImport) {
      const StoreModel::Entry entry = {SampleArtifact(key, size, build), action == kImport};
      Must(store->Put(entry.artifact,
                      entry.imported ? Store::Origin::kImported : Store::Origin::kLocal));
      model.Put(entry);
    } else if (action == kGet || action == kGetAgain) {
      RC_ASSERT(store.Cubin(key, build) == model.Get(key, build));
    } else if (action == kPin || action == kUnpin) {
      Must(store->SetPinned(key, action == kPin));
      model.pins.erase(key);
      if (action == kPin) model.pins.insert(key);
    } else if (action == kGc) {
      v1::GcRequest request;
      request.set_max_bytes(int64_t{size} * 4);
      Must(store->Gc(request));
      model.Shrink(std::min(request.max_bytes(), kModelCap));
    } else {
      store.Open();
    }
    const Store::Totals totals = Must(store->GetTotals());
    RC_ASSERT(totals.entries == std::ssize(model.entries));
    RC_ASSERT(totals.bytes == model.Bytes());
  }
  RC_ASSERT(Must(store->Verify()).checked() == std::ssize(model.entries));
  RC_ASSERT(store.database().repairs() == 0);
}

TEST(Store, BehavesLikeItsModel) {
  const auto below = [](int low, int high) {
    return rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high));
  };
  const auto steps = rc::gen::container<std::vector<Step>>(rc::gen::tuple(
      below(0, kActionCount), below(0, 6), rc::gen::arbitrary<bool>(), below(1, 9000)));
  rc::detail::TestParams parameters;
  parameters.seed = 1;
  parameters.maxSuccess = 60;
  const rc::detail::TestResult result = rc::detail::checkTestable(
      [&] { RunAgainstModel(*steps); }, rc::detail::TestMetadata(), parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

}  // namespace
}  // namespace kiln::cache
