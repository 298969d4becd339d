#include <fstream>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

absl::StatusOr<v1::ImportResponse> SendBundle(Daemon& daemon, const std::string& path, bool pin) {
  constexpr std::streamsize kChunkBytes = 1 << 20;
  std::ifstream file(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  if (!file) return ErrnoError("cannot open " + path);
  v1::ImportRequest request;
  request.set_pin(pin);
  const auto next_chunk = [&]() -> absl::StatusOr<const google::protobuf::Message*> {
    if (file.eof()) return nullptr;
    std::string& chunk = *request.mutable_chunk();
    chunk.resize(kChunkBytes);
    chunk.resize(file.read(chunk.data(), kChunkBytes).gcount());
    if (file.bad()) return ErrnoError("cannot read " + path);
    return &request;
  };
  v1::ImportResponse response;
  const absl::Status status = daemon.Stream(next_chunk, response, [] { return absl::OkStatus(); });
  if (absl::IsInvalidArgument(status) || absl::IsDataLoss(status)) {
    return absl::DataLossError(absl::StrCat(path, ": ", status.message()));
  }
  KILN_RETURN_IF_ERROR(status);
  return response;
}

absl::Status NoteLackOfRoom(Daemon& daemon, const v1::ImportResponse& result) {
  if (result.dropped_entries() > 0) {
    const int64_t entries = result.summary().entries();
    Note(absl::StrCat("the cache kept only ", entries - result.dropped_entries(), " of ",
                      Count(entries, "kernel"), ": raise --max-cache-size of kilnd"));
    return absl::OkStatus();
  }
  KILN_ASSIGN_OR_RETURN(const auto stats, daemon.Call<v1::StatsResponse>(v1::StatsRequest()));
  if (stats.bytes() > stats.max_bytes()) {
    Note("pins now overfill the cache, so it keeps nothing new: raise --max-cache-size of kilnd");
  }
  return absl::OkStatus();
}

class ImportCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_option("FILE", path_, "A bundle from `kiln export`")->required();
    app.add_flag("--pin", pin_, "Exempt its kernels from eviction");
  }

  absl::Status Run(const Context& context) override {
    KILN_ASSIGN_OR_RETURN(const v1::ImportResponse result, SendBundle(context.daemon, path_, pin_));
    KILN_RETURN_IF_ERROR(NoteLackOfRoom(context.daemon, result));
    context.Report(result,
                   absl::StrCat("imported ", Count(result.summary().entries(), "kernel"), " and ",
                                Count(result.summary().profiles(), "profile"), "\n"));
    return absl::OkStatus();
  }

 private:
  std::string path_;
  bool pin_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeImportCommand() { return std::make_unique<ImportCommand>(); }

}  // namespace kiln::tools::cli
