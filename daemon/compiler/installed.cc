#include "daemon/compiler/installed.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/cuda_version.h"
#include "daemon/compiler/versions.h"

namespace kiln::compiler {
namespace {

constexpr std::chrono::seconds kSearchInterval(2);

absl::Status NoneFoundError(Backend backend, const std::string& location) {
  const bool nvcc = backend == Backend::kNvcc;
  return absl::FailedPreconditionError(
      absl::StrCat(nvcc ? "NVCC " : "NVRTC ", CudaVersionName(kOldestToolkit),
                   " or later is needed, and none was found in ",
                   absl::StrJoin(ToolkitLocations(location), ", "),
                   ": install the CUDA toolkit or the nvidia-cuda-", nvcc ? "nvcc" : "nvrtc",
                   " wheel, or pass --toolkit"));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Tool>> Installed::Current() {
  const std::lock_guard lock(mutex_);
  if (IsOutdated()) {
    chosen_ = Choose();
    next_search_ = Clock::now() + kSearchInterval;
  }
  return chosen_;
}

bool Installed::IsOutdated() {
  // Any error but the lack of a compiler is a passing failure to look.
  if (chosen_.ok() ? !(*chosen_)->Intact() : !absl::IsFailedPrecondition(chosen_.status())) {
    return true;
  }
  if (Clock::now() < next_search_) return false;
  next_search_ = Clock::now() + kSearchInterval;
  if (!chosen_.ok()) return true;
  // A toolkit can also gain or lose parts, such as a wheel of headers.
  const Toolkit now = ToolkitAt((*chosen_)->toolkit().root);
  return now != (*chosen_)->toolkit() || MissingHeaders(now) != (*chosen_)->missing_headers();
}

// Returns the first that works and suits the driver, with its headers if possible: a runtime image
// has an NVRTC but none. Failing that, one that is too new for the driver can still fill bundles.
absl::StatusOr<std::shared_ptr<Tool>> Installed::Choose() {
  std::vector<Toolkit> toolkits = FindToolkits(options_.toolkit);
  std::erase_if(toolkits, [&](const Toolkit& each) { return ProgramOf(backend_, each).empty(); });
  if (toolkits.empty()) return NoneFoundError(backend_, options_.toolkit);
  absl::c_stable_partition(toolkits,
                           [](const Toolkit& each) { return MissingHeaders(each).empty(); });

  std::shared_ptr<Tool> too_new;
  absl::Status first_failure;
  for (const Toolkit& toolkit : toolkits) {
    absl::StatusOr<std::shared_ptr<Tool>> opened =
        Tool::Open(backend_, toolkit, options_, digests_);
    first_failure.Update(opened.status());
    if (!opened.ok()) continue;
    if (toolkits.size() == 1 || (*opened)->LocalDriverLoadsItsCode()) return opened;
    if (too_new == nullptr) too_new = *std::move(opened);
  }
  if (too_new != nullptr) return too_new;
  return first_failure;
}

}  // namespace kiln::compiler
