#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "client/tools/cli/commands.h"
#include "client/tools/cli/key_flags.h"
#include "client/tools/support/files.h"
#include "client/tools/support/json.h"
#include "client/tools/support/key.h"
#include "client/tools/support/text.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::tools::cli {
namespace {

void PrintKernel(const v1::GetKernelResponse& kernel) {
  const v1::ArtifactMetadata& metadata = kernel.artifact().metadata();
  const std::string compiled =
      absl::StrCat(metadata.compiler(), metadata.used_pch() ? " with PCH" : "", " in ",
                   FormatSeconds(static_cast<double>(metadata.compile_microseconds()) / 1e6));
  std::string entries = metadata.entry();
  for (const v1::Recipe* launch = &kernel.variant().recipe(); launch->has_then();) {
    launch = &launch->then();
    absl::StrAppend(&entries, ", then ",
                    launch->entry().empty() ? metadata.entry() : launch->entry());
  }
  PrintFields({
      {"kernel",
       absl::StrCat(DescribeOperation(kernel.key()), " ", DescribeShape(kernel.key().shape()))},
      {"tile", kernel.variant().name()},
      {"serves", absl::StrCat("M = ", kernel.range().first(), "..", kernel.range().last())},
      {"entry", entries},
      {"cubin", absl::StrCat(FormatBytes(metadata.cubin_bytes()), " for ", metadata.arch(),
                             entries == metadata.entry() ? ", " : "; the first entry has ",
                             metadata.registers(), " registers, ", metadata.spill_bytes(),
                             " bytes spilled")},
      {"cache", kernel.artifact().cache_hit() ? "hit" : "miss"},
      // The fleet cache may have filled a miss, so a miss need not have been compiled just now.
      {"compiled",
       absl::StrCat(
           absl::FormatTime("%F %T UTC", absl::FromUnixSeconds(metadata.created_unix_seconds()),
                            absl::UTCTimeZone()),
           " by ", compiled)},
  });
}

class GetCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    key_.AddShapeOption(app)->required();
    app.add_option("-o,--output", output_, "Write the cubin to this file");
    key_.AddOptions(app);
  }

  absl::Status Run(const Context& context) override {
    v1::GetKernelRequest request;
    KILN_ASSIGN_OR_RETURN(*request.mutable_key(), key_.KeyWithShape(context.daemon));
    request.mutable_options()->set_omit_cubins(output_.empty());
    KILN_ASSIGN_OR_RETURN(const auto kernel, context.daemon.Call<v1::GetKernelResponse>(request));
    NoteAssumedGpu(request.key(), kernel.key());
    if (!output_.empty()) KILN_RETURN_IF_ERROR(WriteOutput(output_, kernel.artifact().cubin()));
    context.json ? PrintJson(kernel) : PrintKernel(kernel);
    return absl::OkStatus();
  }

 private:
  KeyFlags key_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> MakeGetCommand() { return std::make_unique<GetCommand>(); }

}  // namespace kiln::tools::cli
