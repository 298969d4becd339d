#include "client/shims/stand_in.h"

#include <sys/wait.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/file_stamp.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "client/commands/tally.h"
#include "client/shims/depfile.h"
#include "client/shims/inputs.h"
#include "client/shims/nvrtc.h"
#include "client/shims/record.h"
#include "client/shims/scratch.h"
#include "client/shims/toolchain.h"

namespace kiln::nvcc {
namespace {

using commands::Session;

constexpr size_t kMaxResultBytes = size_t{512} << 20;

std::string Compress(const v1::NvccResult& result) {
  const std::string bytes = result.SerializeAsString();
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1));
  return packed;
}

absl::StatusOr<v1::NvccResult> Decompress(const std::string& packed) {
  // Both of zstd's error values are larger than the limit.
  const auto size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  std::string bytes(size <= kMaxResultBytes ? size : 0, '\0');
  v1::NvccResult result;
  if (ZSTD_decompress(bytes.data(), bytes.size(), packed.data(), packed.size()) != size ||
      !result.ParseFromString(bytes) || result.output().empty()) {
    return absl::DataLossError("it cannot be decoded");
  }
  return result;
}

absl::Status WriteOutputs(const Arguments& arguments, const std::string& output,
                          const Words& read_paths) {
  // The assembler makes a new file, which leaves other links to the old object as they were.
  if (arguments.product == "compile") unlink(arguments.output.c_str());
  KILN_RETURN_IF_ERROR(WriteFile(arguments.output, output));
  if (arguments.depfile.empty()) return absl::OkStatus();
  return WriteFile(arguments.depfile, FormatDepfile(arguments, read_paths));
}

absl::Status Serve(const Compilation& compilation, const v1::NvccResult& result) {
  const Folders& folders = compilation.folders;
  Words read_paths = {compilation.arguments.source};
  for (const v1::NvccInput& input : result.inputs()) {
    if (input.state() != v1::NvccInput::READ) continue;
    read_paths.push_back(folders.PathOf({input.folder(), input.name()}));
  }
  KILN_RETURN_IF_ERROR(WriteOutputs(compilation.arguments, result.output(), read_paths));
  Ending{0, folders.Unmark(result.standard_output()), folders.Unmark(result.standard_error())}
      .Print();
  return absl::OkStatus();
}

// This is a run of the real nvcc. The last two members are set only if it succeeded.
struct Built {
  int64_t start = FenceFileTimes();
  Ending ending;
  std::string output;
  Words read_paths;
};

// The outputs go to a private folder, so that nobody else's write can get into the cache.
absl::StatusOr<Built> RunNvcc(const Compilation& compilation) {
  const Arguments& arguments = compilation.arguments;
  KILN_ASSIGN_OR_RETURN(const Scratch scratch, Scratch::Create());
  const std::string output = scratch / "output";
  const std::string depfile = scratch / "depfile";
  Words command = arguments.without_outputs;
  command.insert(command.begin(), {compilation.nvcc, "-o", output});

  // nvcc's -MD also preprocesses for the host, which a kernel alone has no need of. Where there is
  // just one pass, the host compiler can list its files instead.
  const bool adds_pass = arguments.product != "compile" && arguments.depfile.empty();
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/._-", c); };
  const bool host_lists = adds_pass && arguments.product != "fatbin" &&
                          arguments.ValuesOf("generate-code").size() <= 1 &&
                          std::ranges::all_of(depfile, plain);
  if (host_lists) {
    command.push_back("-Xcompiler=-MD,-MF," + depfile);
  } else {
    command.insert(command.end(), {"-MD", "-MF", depfile});
  }

  Built built;
  KILN_ASSIGN_OR_RETURN(built.ending, scratch.Run(command));
  if (const int status = built.ending.wait_status; status != 0) {
    if (!adds_pass || host_lists || WIFSIGNALED(status)) return built;
    return absl::AbortedError("it fails when it is also preprocessed for the host");
  }
  KILN_ASSIGN_OR_RETURN(built.output, ReadFile(output));
  KILN_ASSIGN_OR_RETURN(const std::string rule, ReadFile(depfile));
  built.read_paths = ReadDepfile(rule);
  return built;
}

absl::Status FillUpload(const Compilation& compilation, const Built& built, const Words& refusals,
                        commands::Upload& upload) {
  if (built.read_paths.empty() || built.output.empty() ||
      built.output.size() > kMaxResultBytes / 2) {
    return absl::UnimplementedError("an output is empty, or larger than 256 MiB");
  }
  if (!IsCurrent(compilation.toolchain)) return absl::AbortedError("the toolchain has changed");
  v1::NvccResult result;
  KILN_ASSIGN_OR_RETURN(*result.mutable_inputs(),
                        TraceInputs(compilation, built.read_paths, built.start));
  upload.inputs = Sha256Hex(result.SerializeAsString());
  upload.record =
      MakeRecord(compilation, result.inputs(), refusals.empty() ? "" : refusals.front());
  result.set_output(built.output);
  result.set_standard_output(compilation.folders.Mark(built.ending.standard_output));
  result.set_standard_error(compilation.folders.Mark(built.ending.standard_error));
  upload.result = Compress(result);
  return absl::OkStatus();
}

std::optional<int> Build(const Compilation& compilation, const Words& refusals, Session& session) {
  commands::Upload upload = {.label = compilation.SourceName(), .arch = compilation.Arch()};
  const absl::StatusOr<Built> built = RunNvcc(compilation);
  const bool succeeded = built.ok() && built->ending.wait_status == 0;
  // A killed compile says nothing of its source, so the lease just passes to the next in line.
  if (!built.ok() || !WIFSIGNALED(built->ending.wait_status)) {
    const absl::Status kept =
        succeeded ? FillUpload(compilation, *built, refusals, upload) : built.status();
    session.Finish(upload, std::string(kept.message()));
  }
  if (!built.ok()) return std::nullopt;
  // The real nvcc says best why an output cannot be written.
  if (succeeded && !WriteOutputs(compilation.arguments, built->output, built->read_paths).ok()) {
    return std::nullopt;
  }
  built->ending.Print();
  return built->ending.wait_status;
}

std::optional<int> PassOn(const absl::Status& why) {
  commands::AddToTally({commands::TallyEntry::Kind::kUncached, 0, std::string(why.message())});
  return std::nullopt;
}

}  // namespace

std::optional<v1::NvccResult> AwaitResult(Session& session, const Folders& folders,
                                          Words& refusals) {
  for (Session::Turn turn; (turn = session.Ask()) != Session::Turn::kBuild;) {
    if (turn == Session::Turn::kWait) continue;
    absl::StatusOr<v1::NvccResult> result = Decompress(session.offer());
    const absl::Status fit = result.ok() ? CheckInputs(result->inputs(), folders) : result.status();
    if (fit.ok()) return *std::move(result);
    refusals.emplace_back(fit.message());
  }
  return std::nullopt;
}

std::optional<int> StandIn(const std::string& nvcc, const Words& words) {
  absl::StatusOr<Arguments> arguments = Arguments::Parse(words);
  if (absl::IsNotFound(arguments.status())) return std::nullopt;
  if (!arguments.ok()) return PassOn(arguments.status());
  if (const std::optional<int> status = TryNvrtc(*arguments)) return status;
  const absl::StatusOr<Compilation> compilation = Compilation::Prepare(nvcc, *std::move(arguments));
  if (!compilation.ok()) return PassOn(compilation.status());

  Session session(compilation->ToCommand(),
                  autostart::ChooseEndpoint("", autostart::KilndBesideThisProgram()));
  Words refusals;
  if (const auto result = AwaitResult(session, compilation->folders, refusals)) {
    if (const absl::Status served = Serve(*compilation, *result); !served.ok())
      return PassOn(served);
    session.Accept();
    return 0;
  }
  if (!session.trouble().empty()) return PassOn(absl::UnavailableError(session.trouble()));
  return Build(*compilation, refusals, session);
}

}  // namespace kiln::nvcc
