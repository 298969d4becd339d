#include "daemon/compiler/arguments.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "daemon/compiler/compat_headers.h"

namespace kiln::compiler {

std::vector<std::string> CompilerFlags(const Job& job) {
  const bool minimal = job.preamble == Preamble::kMinimal;
  std::vector<std::string> flags;
  if (job.backend == Backend::kNvcc) {
    // A plain -arch=sm_90a would also target compute_90, which has no wgmma.
    flags = {absl::StrCat("--generate-code=arch=compute_", absl::StripPrefix(job.arch, "sm_"),
                          ",code=", job.arch),
             "--expt-relaxed-constexpr"};
    if (!minimal) flags.emplace_back("--expt-extended-lambda");
  } else {
    flags = {"--gpu-architecture=" + job.arch};
    if (minimal) {
      flags.emplace_back("--minimal");
    } else {
      // Code written for NVCC leaves helpers and constants unannotated, and may use __int128.
      flags.insert(flags.end(), {"--device-as-default-execution-space", "--device-int128"});
    }
  }
  flags.insert(flags.end(), {"--ptxas-options=-v", "--frandom-seed=1"});
  flags.insert(flags.end(), job.options.begin(), job.options.end());
  return flags;
}

std::vector<Job> Readings(const Job& job) {
  const auto sets_dialect = [](const std::string& flag) { return flag.starts_with("--std="); };
  const auto reading = [&](Preamble preamble, const std::string& dialect) {
    Job read = job;
    read.preamble = preamble;
    std::erase_if(read.options, sets_dialect);
    read.options.push_back(dialect);
    return read;
  };
  const std::string cxx17 = "--std=c++17";
  const std::string cxx20 = "--std=c++20";
  const auto given = std::ranges::find_if(job.options, sets_dialect);
  const bool open = given == job.options.end();
  if (job.preamble != Preamble::kNative) {
    if (!open) return {job};
    return {reading(job.preamble, cxx17), reading(job.preamble, cxx20)};
  }
  // The compatibility headers need C++17.
  return {reading(Preamble::kNative, open ? cxx20 : std::max(*given, cxx17)),
          reading(Preamble::kNone, open ? cxx17 : *given)};
}

bool ConfiguresCompilersHeaders(const std::string& macro) {
  return macro == "NDEBUG" || macro.starts_with("_") || macro.starts_with("CUDA_");
}

std::string DefineDirectives(const Job& job, Defines which) {
  std::string directives;
  for (const auto& [name, value] : job.defines) {
    if (ConfiguresCompilersHeaders(name) != (which == Defines::kEarly)) continue;
    absl::StrAppend(&directives, "#undef ", name.substr(0, name.find('(')), "\n#define ", name, " ",
                    value, "\n");
  }
  return directives;
}

HeaderTrees SearchedTrees(const Job& job) {
  HeaderTrees trees = job.libraries;
  trees.insert(trees.end(), job.toolkit_headers.begin(), job.toolkit_headers.end());
  return trees;
}

HeaderTrees KeyedTrees(const Job& job) {
  HeaderTrees trees = SearchedTrees(job);
  trees.insert(trees.end(), job.system_headers.begin(), job.system_headers.end());
  return trees;
}

std::vector<std::string> CodeOptions(const Job& job) {
  std::vector<std::string> options = CompilerFlags(job);
  if (job.file_name != kDefaultFileName) options.push_back("file " + job.file_name);
  for (const auto& [name, value] : job.defines) {
    options.push_back(absl::StrCat("define ", name, "=", value));
  }
  for (const std::string& kernel : job.kernels) options.push_back("kernel " + kernel);
  for (const HeaderTree& library : job.libraries) options.push_back("library " + library.digest);
  if (job.backend != Backend::kNvcc && job.preamble != Preamble::kMinimal) {
    options.push_back("compat headers " + CompatHeadersDigest());
  }
  if (job.preamble == Preamble::kNative) options.emplace_back("native types");
  if (job.preamble == Preamble::kNone) options.emplace_back("no preamble");
  if (job.outputs.ptx) options.emplace_back("ptx");
  if (job.outputs.parameter_bytes) options.emplace_back("parameter bytes");
  return options;
}

absl::Status CheckHeadersUnchanged(const Job& job) {
  absl::Status status;
  for (const auto& tree : KeyedTrees(job)) status.Update(tree.check_unchanged());
  return status;
}

}  // namespace kiln::compiler
