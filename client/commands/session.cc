#include "client/commands/session.h"

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <thread>
#include <utility>

#include "base/c_strings.h"
#include "client/autostart/folder.h"
#include "client/commands/tally.h"
#include "client/lib/connection.h"
#include "client/lib/message.h"
#include "kiln/v1/commands.pb-c.h"

namespace kiln::commands {
namespace {

namespace fs = std::filesystem;
using client::GrpcCode;

constexpr std::chrono::seconds kCallTimeout(10);
// A daemon that has let a call run out is left alone for this long, by all of the user's processes.
constexpr std::chrono::seconds kSilencePause(60);
constexpr std::chrono::hours kLongestWait(1);
// The daemon takes no request of more than 32 MiB.
constexpr size_t kMaxUploadBytes = size_t{30} << 20;

ProtobufCBinaryData Bytes(const std::string& bytes) {
  return {bytes.size(), reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()))};
}

// This is a v1::Command that points into the strings that it was made from.
struct CommandMessage {
  CommandMessage(const Command& command, const ScopeSecret& secret) {
    for (const std::string& part : command.key_parts) parts.push_back(Bytes(part));
    scope.secret = Bytes(secret.secret);
    scope.across_users = secret.across_users;
    message.scope = &scope;
    message.tool = client::Field(command.tool.c_str());
    message.key_parts = parts.data();
    message.n_key_parts = parts.size();
  }
  CommandMessage(const CommandMessage&) = delete;
  CommandMessage& operator=(const CommandMessage&) = delete;

  std::vector<ProtobufCBinaryData> parts;
  Kiln__V1__Scope scope = KILN__V1__SCOPE__INIT;
  Kiln__V1__Command message = KILN__V1__COMMAND__INIT;
};

client::GrpcReply CallOnce(const std::string& socket, const char* method,
                           const std::string& request) {
  client::Connection connection;
  if (const int error = connection.Open(socket); error != 0) {
    return {GrpcCode::kUnavailable, std::generic_category().message(error)};
  }
  return connection.Call(std::string("/kiln.v1.Commands/") + method, request,
                         std::chrono::steady_clock::now() + kCallTimeout);
}

// A daemon that starts anew makes its socket anew, and so has another mark.
fs::path SilenceMark(const std::string& socket) {
  const fs::path folder = autostart::FindUserFolder().path;
  if (folder.empty()) return {};
  return folder / autostart::ShortName(autostart::BuildStamp(socket), ".silent");
}

bool WasSilentLately(const std::string& socket) {
  std::error_code never;
  const fs::file_time_type marked = fs::last_write_time(SilenceMark(socket), never);
  return !never && std::chrono::abs(fs::file_time_type::clock::now() - marked) < kSilencePause;
}

template <typename Unit>
int64_t Since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration_cast<Unit>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Session::Session(Command command, autostart::Endpoint daemon)
    : command_(std::move(command)),
      daemon_(std::move(daemon)),
      scope_(FindScopeSecret(daemon_.is_private)) {}

bool Session::Call(const char* method, const std::string& request, std::string& response) {
  trouble_ = scope_.problem;
  if (trouble_.empty() && daemon_.is_private) {
    trouble_ = autostart::StartPrivateDaemon(daemon_, kCallTimeout);
  }
  if (!trouble_.empty()) return false;
  client::GrpcReply reply = {GrpcCode::kDeadlineExceeded};
  if (!WasSilentLately(daemon_.socket)) {
    reply = CallOnce(daemon_.socket, method, request);
    if (reply.code == GrpcCode::kDeadlineExceeded) {
      std::ofstream(SilenceMark(daemon_.socket)) << daemon_.socket << '\n';
    }
  }
  if (reply.code == GrpcCode::kOk) {
    response = std::move(reply.payload);
    return true;
  }
  if (reply.code == GrpcCode::kDeadlineExceeded) reply.payload = "it does not answer";
  if (reply.code == GrpcCode::kUnimplemented) reply.payload = "it is too old, so upgrade it";
  trouble_ = "kilnd at " + daemon_.socket + ": " + reply.payload;
  return false;
}

Session::Turn Session::Ask() {
  CommandMessage command(command_, scope_);
  std::vector<char*> refused = CStrings(offered_variants_);
  Kiln__V1__AcquireRequest request = KILN__V1__ACQUIRE_REQUEST__INIT;
  request.command = &command.message;
  request.refused = refused.data();
  request.n_refused = offered_variants_.size();
  request.look_only = command_.look_only;
  request.cores = command_.cores;
  request.memory_bytes = command_.memory_bytes;
  request.waited_milliseconds = Since<std::chrono::milliseconds>(first_asked_);

  std::string bytes;
  const bool answered = Call("Acquire", client::Pack(request.base), bytes);
  build_began_ = Clock::now();
  const auto response =
      client::Unpack<Kiln__V1__AcquireResponse>(kiln__v1__acquire_response__descriptor, bytes);
  if (!answered || !response) return Turn::kBuild;
  source_key_ = response->source_key;
  if (*response->variant != '\0') {
    offered_variants_.emplace_back(response->variant);
    offer_.assign(response->result.data, response->result.data + response->result.len);
    offer_microseconds_ = response->compile_microseconds;
    return Turn::kOffer;
  }
  lease_ = response->lease;
  if (lease_ != 0) RenewInBackground();
  const bool waits =
      lease_ == 0 && !command_.look_only && Clock::now() < first_asked_ + kLongestWait;
  return waits ? Turn::kWait : Turn::kBuild;
}

// Nobody joins the thread, so a forked child has nothing to wait for.
void Session::RenewInBackground() const {
  Kiln__V1__RenewRequest request = KILN__V1__RENEW_REQUEST__INIT;
  request.lease = lease_;
  auto renew = [socket = daemon_.socket, bytes = client::Pack(request.base), wanted = renewing_] {
    for (bool held = true; held && *wanted;) {
      const client::GrpcReply reply = CallOnce(socket, "Renew", bytes);
      const auto response = client::Unpack<Kiln__V1__RenewResponse>(
          kiln__v1__renew_response__descriptor, reply.payload);
      held = reply.code == GrpcCode::kOk && response && response->held;
    }
  };
  // The thread inherits this mask, which leaves every signal to the host's own threads.
  sigset_t all;
  sigset_t own;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &own);
  try {
    std::thread(std::move(renew)).detach();
  } catch (const std::system_error&) {
    *renewing_ = false;  // The lease lapses, which costs at most a second compile.
  }
  pthread_sigmask(SIG_SETMASK, &own, nullptr);
}

void Session::Accept() {
  CommandMessage command(command_, scope_);
  Kiln__V1__AcceptRequest request = KILN__V1__ACCEPT_REQUEST__INIT;
  request.command = &command.message;
  request.variant = offered_variants_.back().data();
  std::string unused;
  Call("Accept", client::Pack(request.base), unused);
  AddToTally({TallyEntry::Kind::kHit, offer_microseconds_, source_key_});
}

void Session::Finish(const Upload& upload, std::string why_not) {
  CommandMessage command(command_, scope_);
  Kiln__V1__FinishRequest request = KILN__V1__FINISH_REQUEST__INIT;
  request.command = &command.message;
  request.lease = std::exchange(lease_, 0);
  if (upload.result.size() + upload.record.size() > kMaxUploadBytes) {
    why_not = "the result is larger than 30 MiB, compressed";
  } else {
    request.result = Bytes(upload.result);
    request.record = Bytes(upload.record);
  }
  request.inputs = Bytes(upload.inputs);
  request.label = Bytes(upload.label);
  request.arch = Bytes(upload.arch);
  request.compile_microseconds = Since<std::chrono::microseconds>(build_began_);
  std::string unused;
  if (!trouble_.empty() || !Call("Finish", client::Pack(request.base), unused)) why_not = trouble_;
  *renewing_ = false;
  if (!why_not.empty()) {
    AddToTally({TallyEntry::Kind::kUncached, request.compile_microseconds, why_not});
  } else if (!upload.result.empty()) {
    AddToTally({TallyEntry::Kind::kBuilt, request.compile_microseconds, source_key_});
  }
}

}  // namespace kiln::commands
