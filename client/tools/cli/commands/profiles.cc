
#include "absl/strings/str_cat.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/calibration.pb.h"

namespace kiln::tools::cli {
namespace {

void PrintProfiles(const v1::ListProfilesResponse& list) {
  std::vector<Row> rows;
  for (const auto& entry : list.entries()) {
    const v1::Profile& profile = entry.profile();
    rows.push_back({profile.model().gpu_model(), profile.model().name(),
                    FormatDate(profile.fitted_unix_seconds()),
                    FormatPercent(profile.regret_after().mean()),
                    FormatPercent(profile.regret_after().worst()),
                    entry.outdated() ? "outdated: calibrate again" : "in use"});
  }
  PrintTable({"gpu", "cost model", "fitted", "mean regret", "worst regret", "state"}, rows);
}

class ProfilesCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_option("--remove", *removal_.mutable_gpu_model(),
                   "Remove the profiles of this model of GPU");
    app.add_option("--cost-model", *removal_.mutable_cost_model(),
                   "Remove only the one of this name");
  }

  absl::Status Run(const Context& context) override {
    if (!removal_.gpu_model().empty()) return Remove(context);
    if (!removal_.cost_model().empty())
      return absl::InvalidArgumentError("--cost-model needs --remove");
    KILN_ASSIGN_OR_RETURN(const auto list,
                          context.daemon.Call<v1::ListProfilesResponse>(v1::ListProfilesRequest()));
    context.json ? PrintJson(list) : PrintProfiles(list);
    return absl::OkStatus();
  }

 private:
  absl::Status Remove(const Context& context) const {
    KILN_ASSIGN_OR_RETURN(const auto result,
                          context.daemon.Call<v1::RemoveProfilesResponse>(removal_));
    context.Report(result, absl::StrCat("removed ", Count(result.removed(), "profile"), "\n"));
    return absl::OkStatus();
  }

  v1::RemoveProfilesRequest removal_;
};

}  // namespace

std::unique_ptr<Command> MakeProfilesCommand() { return std::make_unique<ProfilesCommand>(); }

}  // namespace kiln::tools::cli
