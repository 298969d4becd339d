#include "daemon/compiler/output.h"

#include <algorithm>

#include "base/status_macros.h"
#include "daemon/compiler/reports.h"

namespace kiln::compiler {
namespace {

absl::StatusOr<KernelInfo> KernelNamed(const std::vector<KernelInfo>& kernels,
                                       const std::string& name, const std::string& spelling) {
  const auto found = std::find_if(kernels.begin(), kernels.end(),
                                  [&](const KernelInfo& kernel) { return kernel.name == name; });
  if (found != kernels.end()) return *found;
  return absl::InvalidArgumentError(spelling + " is not a __global__ function of the source");
}

// Under NVCC, CUB adds an empty kernel to whatever includes it. That would keep the source's only
// kernel from being found without its name.
std::vector<KernelInfo> WithoutCubsProbe(std::vector<KernelInfo> kernels) {
  const auto probe = std::ranges::find_if(kernels, [](const KernelInfo& kernel) {
    return kernel.name.starts_with("_ZN3cub") && kernel.name.ends_with("11EmptyKernelIvEEvv");
  });
  if (probe != kernels.end() && kernels.size() > 1) kernels.erase(probe);
  return kernels;
}

absl::StatusOr<std::vector<KernelInfo>> WantedKernels(const Job& job,
                                                      const std::vector<KernelInfo>& all,
                                                      const wire::Result& result) {
  if (static_cast<size_t>(result.lowered_names_size()) != job.kernels.size()) {
    return absl::InternalError("the compiler did not name every kernel");
  }
  std::vector<KernelInfo> kernels =
      job.kernels.empty() ? WithoutCubsProbe(all) : std::vector<KernelInfo>();
  for (int i = 0; i < result.lowered_names_size(); ++i) {
    KILN_ASSIGN_OR_RETURN(kernels.emplace_back(),
                          KernelNamed(all, result.lowered_names(i), job.kernels[i]));
  }
  if (!job.outputs.parameter_bytes) return kernels;
  for (KernelInfo& kernel : kernels) {
    KILN_ASSIGN_OR_RETURN(kernel.parameter_bytes, ParameterBytes(result.ptx(), kernel.name));
  }
  return kernels;
}

}  // namespace

absl::StatusOr<Output> MakeOutput(const Job& job, wire::Result result) {
  Output output{.cubin = std::move(*result.mutable_cubin()),
                .log = ReadableLog(result.log()),
                .kernels = ParsePtxasReport(result.log())};
  KILN_ASSIGN_OR_RETURN(output.kernels, WantedKernels(job, output.kernels, result));
  if (job.outputs.ptx) output.ptx = std::move(*result.mutable_ptx());
  if (output.kernels.empty()) {
    return absl::InvalidArgumentError(
        "the source yields no kernel: it needs a __global__ function, and a template needs to be "
        "named with its arguments, such as reduce<float>");
  }
  const std::string& name = job.entry.empty() ? output.kernels.front().name : job.entry;
  KILN_ASSIGN_OR_RETURN(const KernelInfo entry, KernelNamed(output.kernels, name, name));
  output.registers = entry.registers;
  output.spill_bytes = entry.spill_bytes;
  output.static_shared_bytes = entry.static_shared_bytes;
  return output;
}

}  // namespace kiln::compiler
