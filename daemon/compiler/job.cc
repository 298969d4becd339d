#include <algorithm>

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
  if (job.user) {
    flags.insert(flags.end(), job.user->options.begin(), job.user->options.end());
  } else {
    flags.emplace_back("--std=c++20");
  }
  return flags;
}

std::vector<Job> Readings(const Job& job) {
  const auto sets_dialect = [](const std::string& flag) { return flag.starts_with("--std="); };
  const auto reading = [&](Preamble preamble, const std::string& dialect) {
    Job read = job;
    read.user->preamble = preamble;
    std::erase_if(read.user->options, sets_dialect);
    read.user->options.push_back(dialect);
    return read;
  };
  const std::string cxx17 = "--std=c++17";
  const std::string cxx20 = "--std=c++20";
  const auto given = std::ranges::find_if(job.user->options, sets_dialect);
  const bool open = given == job.user->options.end();
  if (job.user->preamble == Preamble::kAsNvcc) {
    if (!open) return {job};
    return {reading(Preamble::kAsNvcc, cxx17), reading(Preamble::kAsNvcc, cxx20)};
  }
  // The stand-ins for the standard library need C++17.
  return {reading(Preamble::kNative, open ? cxx20 : std::max(*given, cxx17)),
          reading(Preamble::kNone, open ? cxx17 : *given)};
}

bool ConfiguresCompilersHeaders(const std::string& macro) {
  return macro == "NDEBUG" || macro.starts_with("_") || macro.starts_with("CUDA_");
}

std::string DefineDirectives(const UserSource& user, Defines which) {
  std::string directives;
  for (const auto& [name, value] : user.defines) {
    if (ConfiguresCompilersHeaders(name) != (which == Defines::kEarly)) continue;
    absl::StrAppend(&directives, "#undef ", name.substr(0, name.find('(')), "\n#define ", name, " ",
                    value, "\n");
  }
  return directives;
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
  if (user.preamble != Preamble::kAsNvcc) options.emplace_back("native types");
  if (user.want_ptx) options.emplace_back("ptx");
  return options;
}

absl::Status CheckHeadersUnchanged(const Job& job) {
  absl::Status status;
  for (const auto& tree : KeyedTrees(job)) status.Update(tree->CheckUnchanged());
  return status;
}

}  // namespace kiln::compiler
