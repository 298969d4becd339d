
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/tools/cli/commands.h"
#include "client/tools/cli/nvcc_records.h"
#include "client/tools/support/files.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

constexpr size_t kLeastScopeDigits = 20;

class ExportCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_option("FILE", path_, "The bundle to write")->required();
    app.add_flag("--pinned", pinned_only_, "Leave out kernels that are not pinned");
    app.add_option("--scope", scopes_, "Also take this scope's uploads, as `kiln ls` names it")
        ->allow_extra_args(false)
        ->type_name("DIGEST");
    app.add_flag("--all-scopes", all_scopes_, "Take every client's uploads, and so trust them all");
  }

  absl::Status Run(const Context& context) override {
    v1::ExportRequest request;
    request.set_pinned_only(pinned_only_);
    for (const std::string& scope : scopes_) {
      // A client can try secrets until its own scope's digest starts like another's.
      if (scope.size() < kLeastScopeDigits) {
        return absl::InvalidArgumentError(
            "--scope takes at least 20 digits of a scope in `kiln ls`");
      }
      request.add_other_scopes(scope);
    }
    if (all_scopes_) request.add_other_scopes("");
    // One who cannot have a scope has uploaded nothing.
    if (const absl::StatusOr<v1::Scope> own = OwnScope(context.daemon);
        !absl::IsNotFound(own.status())) {
      KILN_ASSIGN_OR_RETURN(*request.mutable_own_scope(), own);
    }
    const v1::ExportRequest* unsent = &request;
    OutputFile file(path_);
    v1::ExportResponse response;
    v1::BundleSummary summary;
    KILN_RETURN_IF_ERROR(context.daemon.Stream([&] { return std::exchange(unsent, nullptr); },
                                               response,
                                               [&] {
                                                 summary = response.summary();
                                                 return file.Append(response.chunk());
                                               }));
    if (summary.left_out() > 0) {
      Note(absl::StrCat("left out ", Count(summary.left_out(), "upload"),
                        " of other scopes: --scope or --all-scopes takes those that you trust"));
    }
    KILN_RETURN_IF_ERROR(CheckNothingIsLost(summary));
    KILN_RETURN_IF_ERROR(file.Commit());

    context.Report(summary, absl::StrCat("exported ", Count(summary.entries(), "kernel"), " and ",
                                         Count(summary.profiles(), "profile"), " (",
                                         FormatBytes(summary.bytes()), ")\n"));
    return absl::OkStatus();
  }

 private:
  // An export with no kernel is what a failed prewarm or the wrong daemon gives.
  absl::Status CheckNothingIsLost(const v1::BundleSummary& summary) const {
    std::error_code no_file;
    const auto old_bytes = std::filesystem::file_size(path_, no_file);
    if (summary.entries() > 0 || no_file || std::cmp_less_equal(old_bytes, summary.bytes())) {
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError(
        absl::StrCat("there is no ", pinned_only_ ? "pinned " : "", "kernel to export, so ", path_,
                     " is left as it was: delete it first to get a bundle with none"));
  }

  std::string path_;
  std::vector<std::string> scopes_;
  bool all_scopes_ = false;
  bool pinned_only_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeExportCommand() { return std::make_unique<ExportCommand>(); }

}  // namespace kiln::tools::cli
