#include <poll.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/unix_socket.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

// Returns whether one was running.
absl::StatusOr<bool> StopDaemonAt(const std::string& socket, absl::Duration timeout) {
  // The daemon closes this when it has drained.
  UniqueFd witness;
  const int error = ConnectUnixSocket(socket, witness);
  if (error == ENOENT || error == ECONNREFUSED) return false;

  // The call is made only once, since another try might stop the daemon's successor.
  const v1::StopRequest request;
  const google::protobuf::Message* unsent = &request;
  v1::StopResponse response;
  absl::Status status = Daemon(socket, timeout)
                            .Stream([&] { return std::exchange(unsent, nullptr); }, response,
                                    [] { return absl::OkStatus(); });
  const bool already_stopping = absl::IsUnavailable(status);
  if (!status.ok() && !already_stopping) return status;

  pollfd closed = {.fd = witness.get(), .events = POLLRDHUP};
  if (poll(&closed, 1, static_cast<int>(absl::ToInt64Milliseconds(timeout))) > 0) return true;
  return absl::DeadlineExceededError(absl::StrCat("the daemon at ", socket, " is still draining"));
}

class StopCommand : public Command {
 public:
  absl::Status Run(const Context& context) override {
    int64_t stopped = 0;
    absl::Status status;
    for (const std::string& socket : context.daemon.SocketsInSight()) {
      const absl::StatusOr<bool> was_running = StopDaemonAt(socket, context.daemon.timeout());
      status.Update(was_running.status());
      if (was_running.value_or(false)) ++stopped;
    }
    context.Report(Json::object({{"stopped", stopped}}),
                   absl::StrCat("stopped ", Count(stopped, "daemon"), "\n"));
    return status;
  }
};

}  // namespace

std::unique_ptr<Command> MakeStopCommand() { return std::make_unique<StopCommand>(); }

}  // namespace kiln::tools::cli
