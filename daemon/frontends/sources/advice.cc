#include "daemon/frontends/sources/advice.h"

#include <algorithm>
#include <optional>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/directives.h"
#include "daemon/compiler/reports.h"
#include "proto/causes.h"

namespace kiln::sources {
namespace {

using compiler::HasLine;

// Returns the header that a compiler could not open, as the source spells it.
std::optional<std::string> MissingHeader(absl::string_view log) {
  for (absl::string_view line : absl::StrSplit(log, '\n')) {
    if (absl::StartsWith(line, " ")) continue;
    for (const auto& [before, after] :
         {std::pair<absl::string_view, absl::string_view>("open source file \"", "\""),
          {"fatal error: ", ": No such file"},
          {"fatal error: ", ": Permission denied"}}) {
      const size_t start = line.find(before);
      if (start == line.npos) continue;
      const absl::string_view rest = line.substr(start + before.size());
      if (absl::StrContains(rest, after)) return std::string(rest.substr(0, rest.find(after)));
    }
  }
  return std::nullopt;
}

bool IncludesAllOfCub(const compiler::Job& job) {
  const auto includes_it = [](const std::string& file) {
    return std::ranges::count(ScanDirectives(file), "<cub/cub.cuh>", &Directive::argument) > 0;
  };
  return AnyFile(job, includes_it);
}

std::string HostCodeCure(const Rejection& rejection) {
  return absl::StrCat("put it under #ifndef __CUDACC_RTC__, or let NVCC compile it: ",
                      rejection.why_not_nvcc);
}

std::string MissingHeaderCure(const std::string& header, const Rejection& rejection,
                              const Libraries& libraries) {
  if (const std::vector<std::string> holders = libraries.Holding(header); !holders.empty()) {
    return absl::StrCat(header, " is in the library ", absl::StrJoin(holders, " and in "),
                        ": name that in the request, as with --library ", holders.front());
  }
  std::string cure = absl::StrCat(
      header, " was not found: send it with the source, as -I DIR does, or have the operator ",
      "register its folder with kilnd --library NAME=DIR and name that library");
  if (rejection.why_not_nvcc.empty()) return cure;
  if (!rejection.toolkit_caveat.empty()) absl::StrAppend(&cure, "; ", rejection.toolkit_caveat);
  return absl::StrCat(cure, "; if it is for host code, ", HostCodeCure(rejection));
}

std::string Cure(const compiler::Job& job, const Rejection& rejection, const Libraries& libraries) {
  const std::string& log = rejection.log;
  if (!rejection.why_not_nvcc.empty() && IncludesAllOfCub(job)) {
    return absl::StrCat(
        "<cub/cub.cuh> holds host code, which NVRTC does not take: include only what the "
        "kernel uses, such as <cub/block/block_reduce.cuh>, or let NVCC compile it: ",
        rejection.why_not_nvcc);
  }
  if (const std::optional<std::string> header = MissingHeader(log)) {
    return MissingHeaderCure(*header, rejection, libraries);
  }
  if (HasLine(log, {"__nv_name_map*: error: cannot determine which instance of *",
                    "kernel names*: error: cannot determine which instance of *"})) {
    return "the kernel is overloaded, or is a template that lacks its arguments: choose one, as in "
           "'(void(*)(float*, int))scale' or 'scale<float>', or name no kernel to get them all";
  }
  std::string device_launch =
      "a kernel cannot launch another, since Kiln links no device runtime: launch both from the "
      "host, or make the inner one a __device__ function";
  if (HasLine(log, {"*: error: kernel launch from __device__ or __global__ functions *"})) {
    return device_launch;
  }
  if (HasLine(log, {"ptxas*: Unresolved extern function *"})) {
    return "Kiln links nothing: a device function that a kernel calls must be defined in the "
           "source "
           "or its headers";
  }
  if (HasLine(log, {"ptxas*not supported on .target*", "ptxas*requires .target*"})) {
    return absl::StrCat("an instruction is not in ", job.arch, ": choose an arch that has it; ",
                        "wgmma needs sm_90a, and tcgen05 a target such as sm_100a");
  }
  if (rejection.why_not_nvcc.empty()) return "";
  std::string host_code = "NVRTC takes no host code: " + HostCodeCure(rejection);
  const std::string code = WithoutCommentsAndLiterals(job.body);
  if (absl::StrContains(code, " main(") ||
      HasLine(log, {"*: error: * __host__ function is not allowed in JIT mode*"})) {
    return host_code;
  }
  // NVRTC reads every function as device code, so it cannot tell whose launch this is.
  if (absl::StrContains(code, "<<<"))
    return absl::StrCat(host_code, "; note too that ", device_launch);
  return "";
}

}  // namespace

// The cure comes first, since a long log is cut.
absl::Status CompileError(const compiler::Job& job, const Rejection& rejection,
                          const Libraries& libraries) {
  const std::string cure = Cure(job, rejection, libraries);
  absl::Status error = absl::InvalidArgumentError(absl::StrCat(
      "compilation failed", cure.empty() ? "" : " (" + cure + ")", ":\n", rejection.log));
  error.SetPayload(kCauseTrailer, absl::Cord(kCompileFailed));
  return error;
}

}  // namespace kiln::sources
