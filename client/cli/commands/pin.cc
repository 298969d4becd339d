#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/support/json.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::cli {
namespace {

class PinCommand : public Command {
 public:
  Flags DeclareFlags() override {
    return {
        {"KEY", &keys_, "Keys as `kiln ls` shows them, or their first digits", /*required=*/true},
        {"--remove", &remove_, "Let them be evicted again"}};
  }

  absl::Status Run(const Context& context) override {
    v1::PinRequest request;
    for (const std::string& key : keys_) request.add_source_keys(key);
    request.set_unpin(remove_);
    KILN_ASSIGN_OR_RETURN(const auto result, context.daemon.Call<v1::PinResponse>(request));
    if (context.json) {
      PrintJson(result);
      return absl::OkStatus();
    }
    for (const std::string& key : result.source_keys()) {
      std::cout << (remove_ ? "unpinned " : "pinned ") << key << '\n';
    }
    return absl::OkStatus();
  }

 private:
  std::vector<std::string> keys_;
  bool remove_ = false;
};

}  // namespace

std::unique_ptr<Command> MakePinCommand() { return std::make_unique<PinCommand>(); }

}  // namespace kiln::cli
