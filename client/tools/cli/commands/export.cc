
#include "absl/strings/str_cat.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/files.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

class ExportCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_option("FILE", path_, "The bundle to write")->required();
    app.add_flag("--pinned", pinned_only_, "Leave out kernels that are not pinned");
  }

  absl::Status Run(const Context& context) override {
    v1::ExportRequest request;
    request.set_pinned_only(pinned_only_);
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
    KILN_RETURN_IF_ERROR(file.Commit());

    context.Report(summary, absl::StrCat("exported ", Count(summary.entries(), "kernel"), " and ",
                                         Count(summary.profiles(), "profile"), " (",
                                         FormatBytes(summary.bytes()), ")\n"));
    return absl::OkStatus();
  }

 private:
  std::string path_;
  bool pinned_only_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeExportCommand() { return std::make_unique<ExportCommand>(); }

}  // namespace kiln::tools::cli
