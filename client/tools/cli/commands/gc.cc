#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/dimensions.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

class GcCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_option("--max-size", max_size_,
                   "Evict the least recently used down to this size, such as 500M");
    app.add_option("--unused-days", unused_days_,
                   "Evict kernels and erase sources that were not used for this many days");
    app.add_flag("--all", all_, "Evict everything that is not pinned, and erase users' sources");
  }

  absl::Status Run(const Context& context) override {
    v1::GcRequest request;
    request.set_all(all_);
    // In the request, 0 means no limit.
    if (!unused_days_.empty()) {
      constexpr double kMaxDays = 1e6;
      double days = 0;
      if (!absl::SimpleAtod(unused_days_, &days) || !(days >= 0 && days <= kMaxDays)) {
        return absl::InvalidArgumentError("--unused-days must be from 0 to 1000000");
      }
      request.set_unused_seconds(static_cast<int64_t>(std::ceil(days * 24 * 3600)));
      if (days == 0) request.set_all(true);
    }
    if (!max_size_.empty()) {
      KILN_ASSIGN_OR_RETURN(const int64_t max_bytes, ParseByteSize(max_size_));
      request.set_max_bytes(max_bytes);
      if (max_bytes == 0) request.set_all(true);
    }
    KILN_ASSIGN_OR_RETURN(const auto result, context.daemon.Call<v1::GcResponse>(request));
    std::string text = absl::StrCat("evicted ", Count(result.evicted_entries(), "kernel"), " (",
                                    FormatBytes(result.evicted_bytes()), "), leaving ",
                                    result.entries(), " (", FormatBytes(result.bytes()), ")\n");
    if (result.erased_sources() > 0) {
      text += "erased " + Count(result.erased_sources(), "source") + " from the history\n";
    }
    context.Report(result, text);
    return absl::OkStatus();
  }

 private:
  std::string max_size_;
  std::string unused_days_;
  bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeGcCommand() { return std::make_unique<GcCommand>(); }

}  // namespace kiln::tools::cli
