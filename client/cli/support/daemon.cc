#include "client/cli/support/daemon.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <grp.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/unique_fd.h"
#include "client/autostart/autostart.h"
#include "client/cli/support/text.h"
#include "proto/causes.h"

namespace kiln::cli {
namespace {

std::string GroupThatOwns(const std::string& path) {
  struct stat about {};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing else looks up a group.
  const group* owner = stat(path.c_str(), &about) == 0 ? getgrgid(about.st_gid) : nullptr;
  return owner != nullptr ? absl::StrCat("the group ", owner->gr_name) : "the group that owns it";
}

using google::protobuf::Message;

// gRPC reports every failure to connect alike, so ask the kernel for the cause first.
absl::Status CheckListening(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) {
    return absl::InvalidArgumentError(absl::StrCat("the socket's path is longer than ",
                                                   sizeof(address.sun_path) - 1, " bytes: ", path));
  }
  path.copy(address.sun_path, path.size());
  const UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int error =
      connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0 ? 0 : errno;
  if (error == 0 || error == EAGAIN) return absl::OkStatus();
  if (error == EACCES) {
    return absl::PermissionDeniedError(absl::StrCat("no permission to use ", path, ": join ",
                                                    GroupThatOwns(path), ", then log in again"));
  }
  return absl::UnavailableError(absl::StrCat("no daemon at ", path, " (", std::strerror(error),
                                             "): start kilnd, or name its socket with --socket"));
}

// Percent-encodes every byte, since gRPC reads its target as a URI.
std::string UnixTarget(const std::string& path) {
  std::string target = "unix:";
  for (const unsigned char byte : path) {
    absl::StrAppend(&target, "%", absl::Hex(byte, absl::kZeroPad2));
  }
  return target;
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
  if (IsDaemonLost(result)) {
    return {result.code(), absl::StrCat("the daemon at ", socket, ": ", result.message())};
  }
  if (absl::IsUnimplemented(result) && result.message().empty()) {
    return {result.code(),
            absl::StrCat("the daemon at ", socket, " lacks ", method, ": upgrade it")};
  }
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto cause = trailers.find(kCauseTrailer); cause != trailers.end()) {
    result.SetPayload(kCauseTrailer,
                      absl::Cord(absl::string_view(cause->second.data(), cause->second.size())));
  }
  return result;
}

}  // namespace

Daemon::Daemon(const std::string& socket, absl::Duration timeout) : timeout_(timeout) {
  const autostart::Endpoint endpoint = autostart::ChooseEndpoint(socket);
  socket_ = endpoint.socket;
  is_private_ = endpoint.is_private;
}

absl::Status Daemon::Connect() { return OpenChannel().status(); }

absl::StatusOr<std::shared_ptr<grpc::Channel>> Daemon::OpenChannel() {
  const std::lock_guard lock(mutex_);
  if (channel_ != nullptr) return channel_;
  if (is_private_) {
    const std::string error = autostart::StartPrivateDaemon(
        socket_, autostart::KilndBesideThisProgram(), absl::ToChronoMilliseconds(timeout_));
    if (!error.empty()) return absl::UnavailableError(error);
  }
  KILN_RETURN_IF_ERROR(CheckListening(socket_));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  // Or a new channel would inherit the back-off of the one that it replaces.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  channel_ =
      grpc::CreateCustomChannel(UnixTarget(socket_), grpc::InsecureChannelCredentials(), arguments);
  reached_ = true;
  return channel_;
}

absl::Status Daemon::CallWithRetries(const Message& request, Message& response) {
  const absl::Time deadline = absl::Now() + timeout_;
  for (absl::Duration pause = absl::Milliseconds(20);;
       pause = std::min(2 * pause, absl::Seconds(1))) {
    const Message* unsent = &request;
    absl::Status status = StreamUntil(
        deadline, [&] { return std::exchange(unsent, nullptr); }, response,
        [] { return absl::OkStatus(); });
    if (!absl::IsUnavailable(status) || !reached_ || absl::Now() + pause >= deadline) return status;
    if (!noted_wait_.exchange(true)) {
      Note(absl::StrCat(status.message(), "; waiting up to ", absl::FormatDuration(timeout_),
                        " for it to return"));
    }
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
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel, OpenChannel());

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
  return own.ok() ? FromGrpc(status, context, socket_, method) : own;
}

}  // namespace kiln::cli
