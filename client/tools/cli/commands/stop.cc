#include <poll.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/unix_socket.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"
#include "proto/restart.h"

namespace kiln::tools::cli {
namespace {

// `witness` is a connection to the daemon, which closes it when it has drained.
bool AwaitDeparture(const std::string& socket, const UniqueFd& witness, absl::Duration timeout) {
  const absl::Time deadline = absl::Now() + timeout;
  pollfd closed = {.fd = witness.get(), .events = POLLRDHUP};
  if (poll(&closed, 1, static_cast<int>(absl::ToInt64Milliseconds(timeout))) <= 0) return false;
  // Until it has left, a copy of its store may be incomplete, and new clients get no answer.
  while (IsLeaving(socket)) {
    if (absl::Now() >= deadline) return false;
    absl::SleepFor(absl::Milliseconds(5));
  }
  return true;
}

// Returns whether one was running.
absl::StatusOr<bool> StopDaemonAt(const std::string& socket, absl::Duration timeout) {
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

  if (AwaitDeparture(socket, witness, timeout)) return true;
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
