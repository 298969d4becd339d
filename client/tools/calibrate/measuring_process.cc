#include "client/tools/calibrate/measuring_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/spawner.h"
#include "base/status_macros.h"
#include "client/tools/calibrate/measurer.h"

namespace kiln::tools::calibrate {
namespace {

// A packet is a status code in one byte, then a Measurement whose `failure` is the status's
// message.
bool SendPacket(int fd, const absl::Status& status, v1::Measurement measurement) {
  measurement.set_failure(std::string{status.message()});
  const std::string packet = static_cast<char>(status.code()) + measurement.SerializeAsString();
  return TEMP_FAILURE_RETRY(send(fd, packet.data(), packet.size(), MSG_NOSIGNAL)) > 0;
}

bool ReceivePacket(int fd, absl::Status& status, v1::Measurement& measurement) {
  std::array<char, 1 << 17> packet;
  const ssize_t size = TEMP_FAILURE_RETRY(recv(fd, packet.data(), packet.size(), 0));
  if (size <= 0 || !measurement.ParseFromArray(&packet[1], static_cast<int>(size - 1)))
    return false;
  status = {static_cast<absl::StatusCode>(packet[0]), measurement.failure()};
  return true;
}

}  // namespace

absl::Status MeasuringProcess::Start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("cannot start a measuring process");
  }
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  Spawner spawner;
  spawner.Duplicate(theirs.get(), STDIN_FILENO);
  // A faulting kernel may print, and standard output is the result's alone.
  spawner.Duplicate(STDERR_FILENO, STDOUT_FILENO);
  const pid_t pid = spawner.Run("/proc/self/exe", arguments_);
  if (pid < 0) {
    return absl::UnavailableError(ErrnoError("cannot start a measuring process").message());
  }
  pid_ = pid;
  connection_ = std::move(ours);
  return absl::OkStatus();
}

int MeasuringProcess::Stop() {
  int wait_status = 0;
  if (!connection_) return wait_status;
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, &wait_status, 0));
  connection_.reset();
  return wait_status;
}

absl::Status MeasuringProcess::Measure(v1::Measurement& measurement) {
  if (!connection_) KILN_RETURN_IF_ERROR(Start());
  const bool sent = SendPacket(connection_.get(), absl::OkStatus(), measurement);
  pollfd reply = {.fd = connection_.get(), .events = POLLIN};
  const auto milliseconds = static_cast<int>(absl::ToInt64Milliseconds(patience_));
  if (sent && TEMP_FAILURE_RETRY(poll(&reply, 1, milliseconds)) == 0) {
    Stop();
    return absl::InternalError(
        absl::StrCat("hang: no result in ", absl::FormatDuration(patience_)));
  }
  absl::Status status;
  if (!sent || !ReceivePacket(connection_.get(), status, measurement)) {
    const int ending = Stop();
    return absl::InternalError(WIFSIGNALED(ending)
                                   ? absl::StrCat("crash: ", strsignal(WTERMSIG(ending)))
                                   : absl::StrCat("crash: exit status ", WEXITSTATUS(ending)));
  }
  if (absl::IsInternal(status)) Stop();
  return status;
}

absl::Status ServeMeasurements(const std::string& socket, bool cold_cache, int samples) {
  // A hung kernel would otherwise hold the GPU after the parent is killed.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Measurer measurer(socket, cold_cache, samples);
  absl::Status status;
  v1::Measurement measurement;
  while (ReceivePacket(STDIN_FILENO, status, measurement)) {
    status = measurer.Measure(measurement);
    if (!SendPacket(STDIN_FILENO, status, measurement)) return ErrnoError("cannot answer");
  }
  return absl::OkStatus();
}

}  // namespace kiln::tools::calibrate
