
#include "absl/strings/str_cat.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

class PinCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_option("KEY", keys_, "Keys as `kiln ls` shows them, or their first digits");
    app.add_flag("--remove", remove_, "Let them be evicted again");
    app.add_flag("--all", all_, "With --remove and no KEY: every pinned kernel");
  }

  absl::Status Run(const Context& context) override {
    if (keys_.empty() != all_ || (all_ && !remove_)) {
      return absl::InvalidArgumentError("give one KEY or more, or else --remove --all");
    }
    v1::PinRequest request;
    request.set_all(all_);
    for (const std::string& key : keys_) request.add_source_keys(key);
    request.set_unpin(remove_);
    KILN_ASSIGN_OR_RETURN(const auto result, context.daemon.Call<v1::PinResponse>(request));
    std::string text;
    for (const std::string& key : result.source_keys()) {
      absl::StrAppend(&text, remove_ ? "unpinned " : "pinned ", Printable(key), "\n");
    }
    context.Report(result, text);
    return absl::OkStatus();
  }

 private:
  std::vector<std::string> keys_;
  bool remove_ = false;
  bool all_ = false;
};

}  // namespace

std::unique_ptr<Command> MakePinCommand() { return std::make_unique<PinCommand>(); }

}  // namespace kiln::tools::cli
