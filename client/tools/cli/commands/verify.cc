#include <iostream>

#include "absl/strings/str_join.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

void PrintVerification(const v1::VerifyResponse& result) {
  if (result.database_rebuilt()) std::cout << "the database was damaged, and is now empty\n";
  for (const std::string& key : result.damaged())
    std::cout << "set aside " << Printable(key) << '\n';
  std::cout << Count(result.checked(), "kernel") << " checked, " << result.damaged_size()
            << " set aside\n";
}

class VerifyCommand : public Command {
 public:
  absl::Status Run(const Context& context) override {
    KILN_ASSIGN_OR_RETURN(const auto result,
                          context.daemon.Call<v1::VerifyResponse>(v1::VerifyRequest()));
    context.json ? PrintJson(result) : PrintVerification(result);
    if (!result.bundle_problems().empty()) {
      return absl::DataLossError(Printable(absl::StrJoin(result.bundle_problems(), "; ")));
    }
    if (result.damaged().empty() && !result.database_rebuilt()) return absl::OkStatus();
    return absl::DataLossError(
        "the store was damaged; `kiln prewarm` compiles what was lost ahead of its next use");
  }
};

}  // namespace

std::unique_ptr<Command> MakeVerifyCommand() { return std::make_unique<VerifyCommand>(); }

}  // namespace kiln::tools::cli
