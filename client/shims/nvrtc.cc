#include "client/shims/nvrtc.h"

#include <sys/wait.h>

#include "absl/strings/match.h"
#include "base/files.h"
#include "client/autostart/environment.h"
#include "client/commands/tally.h"
#include "client/shims/scratch.h"

namespace kiln::nvcc {
namespace {

constexpr size_t kMaxKernelSourceBytes = size_t{1} << 20;

bool IsDeepGemms(const Arguments& arguments) {
  return arguments.product == "cubin" && arguments.depfile.empty() &&
         arguments.pre_includes.empty() &&
         absl::StrContains(ReadFile(arguments.source, kMaxKernelSourceBytes).value_or(""),
                           "#include <deep_gemm/");
}

}  // namespace

std::optional<int> TryNvrtc(const Arguments& arguments) {
  if (!autostart::IsSwitchedOn(kNvrtcVariable) || !IsDeepGemms(arguments)) return std::nullopt;
  // `kiln compile` gathers the headers, and takes nvcc's spellings.
  Words command = {autostart::BesideThisProgram("kiln"), "compile", arguments.source,
                   "--compiler=nvrtc", "--output=" + arguments.output};
  for (const Words* folders : {&arguments.include_folders, &arguments.system_folders}) {
    for (const std::string& folder : *folders) command.push_back("--include=" + folder);
  }
  bool has_target = false;
  for (const std::string& option : arguments.options) {
    has_target |=
        option.starts_with("--gpu-architecture=") || option.starts_with("--generate-code=");
    if (option.starts_with("--compiler-options=") || option.starts_with("--optimize=")) continue;
    command.push_back(option);
  }
  const absl::StatusOr<Scratch> scratch = Scratch::Create();
  if (!has_target || !scratch.ok()) return std::nullopt;
  const absl::StatusOr<Ending> ending = scratch->Run(command);
  if (!ending.ok() || (WIFEXITED(ending->wait_status) && ending->wait_status != 0)) {
    return std::nullopt;
  }
  // DeepGEMM looks for spills among the warnings.
  Ending{.standard_error = ending->standard_error}.Print();
  commands::AddToTally({commands::TallyEntry::Kind::kNvrtc});
  return ending->wait_status;
}

}  // namespace kiln::nvcc
