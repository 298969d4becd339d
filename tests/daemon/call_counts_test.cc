#include "daemon/rpc/call_counts.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "tests/support/status_matchers.h"

namespace kiln::daemon {
namespace {

v1::ReportCallsRequest Report(const std::string& function, const std::string& reason,
                              uint64_t calls) {
  v1::ReportCallsRequest report;
  v1::ReportCallsRequest::Count& count = *report.add_counts();
  count.set_function(function);
  count.set_reason(reason);
  count.set_calls(calls);
  return report;
}

std::vector<std::string> Sums(CallCounts& counts) {
  std::vector<std::string> sums;
  for (const auto& count : counts.List()) {
    sums.push_back(absl::StrCat(count.function(), "/", count.reason(), "=", count.calls()));
  }
  return sums;
}

TEST(CallCounts, SumsByFunctionAndReasonWithoutWrapping) {
  CallCounts counts;
  for (const uint32_t uid : {1, 2}) {
    EXPECT_TRUE(counts.Add(Report("f", "", 3), uid).ok());
    EXPECT_TRUE(counts.Add(Report("f", "no-daemon", 1), uid).ok());
    EXPECT_TRUE(counts.Add(Report("g", "", std::numeric_limits<uint64_t>::max()), uid).ok());
  }
  EXPECT_THAT(Sums(counts),
              ::testing::ElementsAre("f/=6", "f/no-daemon=2", "g/=9223372036854775807"));
}

TEST(CallCounts, ABadNameRefusesTheWholeReport) {
  CallCounts counts;
  for (const auto& bad : {Report("", "", 1), Report("f\"}", "", 1), Report("f", "a\nb", 1),
                          Report(std::string(65, 'f'), "", 1)}) {
    v1::ReportCallsRequest report = Report("good", "", 1);
    report.MergeFrom(bad);
    EXPECT_THAT(counts.Add(report, 0),
                testing::FailsWith(absl::StatusCode::kInvalidArgument, "1 to 64 letters"));
  }
  EXPECT_THAT(Sums(counts), ::testing::IsEmpty());
}

TEST(CallCounts, NamesPastAUsersShareAreCountedTogether) {
  CallCounts counts;
  for (int i = 0; i < CallCounts::kMaxSeriesOfUser + 5; ++i) {
    EXPECT_TRUE(counts.Add(Report(absl::StrCat("f", i), "why", 1), 1).ok());
  }
  EXPECT_TRUE(counts.Add(Report("theirs", "", 1), 2).ok());
  EXPECT_THAT(Sums(counts), ::testing::IsSupersetOf({"other/other=5", "theirs/=1"}));
  EXPECT_EQ(counts.List().size(), CallCounts::kMaxSeriesOfUser + 2);
}

}  // namespace
}  // namespace kiln::daemon
