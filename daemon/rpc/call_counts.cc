#include "daemon/rpc/call_counts.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace kiln::daemon {
namespace {

absl::Status CheckCallName(const char* field, const std::string& name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-';
  };
  if (!name.empty() && name.size() <= CallCounts::kMaxNameBytes &&
      std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(field, " ", Quote(name), " is not 1 to ",
                                                 CallCounts::kMaxNameBytes,
                                                 " letters, digits, '_', '.' and '-'"));
}

}  // namespace

absl::Status CallCounts::Add(const v1::ReportCallsRequest& report, uint32_t uid) {
  for (const auto& count : report.counts()) {
    KILN_RETURN_IF_ERROR(CheckCallName("function", count.function()));
    if (!count.reason().empty()) KILN_RETURN_IF_ERROR(CheckCallName("reason", count.reason()));
  }
  const std::lock_guard lock(mutex_);
  for (const auto& count : report.counts()) {
    if (count.calls() == 0) continue;
    std::pair series(count.function(), count.reason());
    if (!sums_.contains(series)) {
      if (std::ssize(sums_) < kMaxSeries && series_begun_[uid] < kMaxSeriesOfUser) {
        ++series_begun_[uid];
      } else {
        series = {kOther, count.reason().empty() ? "" : kOther};
      }
    }
    // A sum that wrapped would read as a restart.
    uint64_t& sum = sums_[series];
    sum += std::min<uint64_t>(count.calls(), std::numeric_limits<int64_t>::max() - sum);
  }
  return absl::OkStatus();
}

std::vector<v1::ReportCallsRequest::Count> CallCounts::List() {
  const std::lock_guard lock(mutex_);
  std::vector<v1::ReportCallsRequest::Count> counts;
  for (const auto& [series, sum] : sums_) {
    v1::ReportCallsRequest::Count& count = counts.emplace_back();
    count.set_function(series.first);
    count.set_reason(series.second);
    count.set_calls(sum);
  }
  return counts;
}

}  // namespace kiln::daemon
