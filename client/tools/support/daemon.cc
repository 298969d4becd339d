#include "client/tools/support/daemon.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <grp.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/unix_socket.h"
#include "client/tools/support/text.h"
#include "proto/causes.h"
#include "proto/restart.h"

namespace kiln::tools {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(20);

std::string GroupThatOwns(const std::string& path) {
  struct stat about {};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing else looks up a group.
  const group* owner = stat(path.c_str(), &about) == 0 ? getgrgid(about.st_gid) : nullptr;
  return owner != nullptr ? absl::StrCat("the group ", owner->gr_name) : "the group that owns it";
}

using google::protobuf::Message;

absl::Status ConnectError(const std::string& path, int error) {
  if (error == ENAMETOOLONG) {
    return absl::InvalidArgumentError(
        absl::StrCat("the socket's path is longer than ", kMaxSocketPathBytes, " bytes: ", path));
  }
  if (error == EACCES) {
    return absl::PermissionDeniedError(absl::StrCat("no permission to use ", path, ": join ",
                                                    GroupThatOwns(path), ", then log in again"));
  }
  return absl::UnavailableError(absl::StrCat("no daemon at ", path, " (", std::strerror(error),
                                             "): start kilnd, or name its socket with --socket"));
}

absl::StatusOr<std::string> MethodPath(const Message& request, const Message& response) {
  const google::protobuf::FileDescriptor& file = *request.GetDescriptor()->file();
  for (int s = 0; s < file.service_count(); ++s) {
    for (int m = 0; m < file.service(s)->method_count(); ++m) {
      const google::protobuf::MethodDescriptor& method = *file.service(s)->method(m);
      if (method.input_type() == request.GetDescriptor() &&
          method.output_type() == response.GetDescriptor()) {
        return absl::StrCat("/", method.service()->full_name(), "/", method.name());
      }
    }
  }
  return absl::InternalError(absl::StrCat("no method takes a ", request.GetTypeName()));
}

absl::Status FromGrpc(const grpc::Status& status, const grpc::ClientContext& context,
                      const std::string& socket, const std::string& method) {
  absl::Status result(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  // We cancelled nothing, so gRPC did, in a daemon that was stopping.
  if (absl::IsCancelled(result)) result = absl::UnavailableError("it stopped during the call");
  if (IsDaemonLost(result)) {
    return {result.code(), absl::StrCat("the daemon at ", socket, ": ", result.message())};
  }
  if (absl::IsUnimplemented(result) && result.message().empty()) {
    return {result.code(),
            absl::StrCat("the daemon at ", socket, " lacks ", method, ": upgrade it")};
  }
  if (absl::IsInternal(result) && result.message().empty()) {
    return absl::InvalidArgumentError(kUnparsedRequest);
  }
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto cause = trailers.find(kCauseTrailer); cause != trailers.end()) {
    result.SetPayload(kCauseTrailer,
                      absl::Cord(absl::string_view(cause->second.data(), cause->second.size())));
  }
  return result;
}

}  // namespace

Daemon::Daemon(const std::string& socket, absl::Duration timeout)
    : endpoint_(autostart::ChooseEndpoint(socket, autostart::KilndBesideThisProgram())),
      timeout_(timeout) {}

std::vector<std::string> Daemon::SocketsInSight() const {
  return is_private() ? autostart::PrivateSockets(endpoint_) : std::vector{socket()};
}

absl::Status Daemon::Connect() { return OpenChannel(absl::Now() + timeout_).status(); }

void Daemon::NoteWait(const absl::Status& status) {
  if (noted_wait_.exchange(true)) return;
  Note(absl::StrCat(status.message(), "; waiting for it to return"));
}

absl::StatusOr<UniqueFd> Daemon::OpenSocket(absl::Time deadline) {
  for (RestartWatch restart;; absl::SleepFor(kFirstPause)) {
    if (is_private()) {
      const std::string error =
          autostart::StartPrivateDaemon(endpoint_, absl::ToChronoMilliseconds(timeout_));
      if (!error.empty()) return absl::UnavailableError(error);
    }
    UniqueFd connection;
    const int error = ConnectUnixSocket(socket(), connection);
    if (error == 0) return connection;
    absl::Status failure = ConnectError(socket(), error);
    if (absl::Now() >= deadline || !restart.ExpectsDaemon(socket(), error)) return failure;
    NoteWait(failure);
  }
}

// gRPC gets a connection and not a path: it would split the path at commas, and report every
// failure to connect alike.
absl::StatusOr<std::shared_ptr<grpc::Channel>> Daemon::OpenChannel(absl::Time deadline) {
  const std::lock_guard lock(mutex_);
  if (channel_ != nullptr) return channel_;
  KILN_ASSIGN_OR_RETURN(UniqueFd connection, OpenSocket(deadline));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  channel_ = grpc::CreateCustomInsecureChannelFromFd("kilnd", connection.release(), arguments);
  reached_ = true;
  return channel_;
}

absl::Status Daemon::CallWithRetries(const Message& request, Message& response) {
  const absl::Time deadline = absl::Now() + timeout_;
  for (absl::Duration pause = kFirstPause;; pause = std::min(2 * pause, absl::Seconds(1))) {
    const Message* unsent = &request;
    absl::Status status = StreamUntil(
        deadline, [&] { return std::exchange(unsent, nullptr); }, response,
        [] { return absl::OkStatus(); });
    if (!absl::IsUnavailable(status) || !reached_ || absl::Now() + pause >= deadline) return status;
    NoteWait(status);
    absl::SleepFor(pause);
    const std::lock_guard lock(mutex_);
    channel_.reset();  // Opening another also starts a private daemon again.
  }
}

absl::Status Daemon::Stream(absl::FunctionRef<absl::StatusOr<const Message*>()> next_request,
                            Message& response, absl::FunctionRef<absl::Status()> on_response) {
  return StreamUntil(absl::Now() + timeout_, next_request, response, on_response);
}

absl::Status Daemon::StreamUntil(absl::Time deadline,
                                 absl::FunctionRef<absl::StatusOr<const Message*>()> next_request,
                                 Message& response, absl::FunctionRef<absl::Status()> on_response) {
  absl::StatusOr<const Message*> request = next_request();
  KILN_RETURN_IF_ERROR(request.status());
  KILN_ASSIGN_OR_RETURN(const std::string method, MethodPath(**request, response));
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel, OpenChannel(deadline));

  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(deadline));
  const auto call =
      grpc::TemplatedGenericStub<Message, Message>(channel).PrepareCall(&context, method, &queue);
  // One step is under way at a time, so they can all have one tag.
  void* tag = &context;
  const auto succeeded = [&] {
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };

  call->StartCall(tag);
  bool open = succeeded();
  while (open && request.ok() && *request != nullptr) {
    call->Write(**request, tag);
    open = succeeded();
    if (open) request = next_request();
  }
  absl::Status own = request.status();
  if (open && own.ok()) {
    call->WritesDone(tag);
    succeeded();
  }
  while (own.ok()) {
    call->Read(&response, tag);
    if (!succeeded()) break;
    own = on_response();
  }
  if (!own.ok()) context.TryCancel();
  grpc::Status status;
  call->Finish(&status, tag);
  succeeded();
  return own.ok() ? FromGrpc(status, context, socket(), method) : own;
}

}  // namespace kiln::tools
