#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "daemon/compiler/driver.h"
#include "daemon/compiler/stand_ins.h"

namespace kiln::compiler {

std::vector<std::string> CompilerFlags(const Job& job) {
  std::vector<std::string> flags;
  if (job.backend == Backend::kNvcc) {
    // A plain -arch=sm_90a would also target compute_90, which has no wgmma.
    flags = {absl::StrCat("--generate-code=arch=compute_", absl::StripPrefix(job.arch, "sm_"),
                          ",code=", job.arch),
             "--expt-relaxed-constexpr"};
    if (job.user) flags.emplace_back("--expt-extended-lambda");
  } else {
    flags = {"--gpu-architecture=" + job.arch};
    if (job.user) {
      // Code written for NVCC leaves helpers and constants unannotated, and may use __int128.
      flags.insert(flags.end(), {"--device-as-default-execution-space", "--device-int128"});
    } else {
      flags.emplace_back("--minimal");  // Leaves out the texture and runtime declarations.
    }
  }
  flags.insert(flags.end(), {"--ptxas-options=-v", "--frandom-seed=1"});
  if (job.user) flags.insert(flags.end(), job.user->options.begin(), job.user->options.end());
  const auto sets_dialect = [](const std::string& flag) {
    return absl::StartsWith(flag, "--std=");
  };
  if (std::none_of(flags.begin(), flags.end(), sets_dialect)) flags.emplace_back("--std=c++20");
  return flags;
}

std::vector<std::string> CodeOptions(const Job& job) {
  std::vector<std::string> options = CompilerFlags(job);
  if (!job.user) return options;
  const UserSource& user = *job.user;
  options.push_back("file " + user.file_name);
  for (const auto& [name, value] : user.defines) {
    options.push_back(absl::StrCat("define ", name, "=", value));
  }
  for (const std::string& kernel : user.kernels) options.push_back("kernel " + kernel);
  for (const auto& library : user.libraries) options.push_back("library " + library->digest());
  if (job.backend != Backend::kNvcc) options.push_back("stand-ins " + StandInsDigest());
  if (user.want_ptx) options.emplace_back("ptx");
  return options;
}

absl::Status CheckHeadersUnchanged(const Job& job) {
  absl::Status status;
  for (const auto& tree : TreesOf(job)) status.Update(tree->CheckUnchanged());
  return status;
}

}  // namespace kiln::compiler
