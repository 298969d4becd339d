#include "client/tools/cli/key_flags.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/tools/harness/gpu.h"
#include "client/tools/support/dimensions.h"
#include "client/tools/support/text.h"

namespace kiln::tools::cli {
namespace {

void DefaultToLocalGpu(v1::RequestKey& key) {
  const absl::StatusOr<harness::GpuInfo> gpu = harness::DescribeGpu();
  if (!gpu.ok()) return;
  if (key.arch().empty()) key.set_arch(absl::StrCat("sm_", gpu->capability));
  if (!NamesCapability(key.arch(), gpu->capability)) return;
  if (key.sm_count() == 0) key.set_sm_count(gpu->sm_count);
  if (key.gpu_model().empty()) key.set_gpu_model(gpu->model);
}

}  // namespace

void KeyFlags::AddOptions(CLI::App& app, SmCounts sm_counts) {
  app.add_option(
      "--op", *typed_.mutable_op(),
      "gemm (default), grouped-contiguous, grouped-masked, grouped-stacked or hc-prenorm");
  app.add_option("--dtype", *typed_.mutable_dtype(), "Input type: fp8 (default), bf16 or tf32");
  app.add_option("--layout", *typed_.mutable_layout(), "nt (default), nn, tn or tt");
  app.add_option("--groups", groups_, "Weight matrices of a grouped operation");
  app.add_option("--group-layout", *typed_.mutable_group_layout(),
                 "index or prefix-sum (contiguous), counts (masked), sizes or offsets (stacked)");
  app.add_option("--out-dtype", *typed_.mutable_out_dtype(), "bf16 (default) or fp32");
  app.add_flag("--accumulate", accumulate_, "Add an operand C to the product");
  app.add_flag("--batch-invariant", batch_invariant_, "Make a row's result independent of M");
  app.add_option("--arch", *typed_.mutable_arch(), "Such as sm_90a (default: the local GPU's)");
  const std::string sms_help = "Multiprocessors to use (default: all of the local GPU's)";
  if (sm_counts == SmCounts::kSeveral) {
    app.add_option("--sms", sm_counts_, sms_help + "; may be repeated")->allow_extra_args(false);
  } else {
    app.add_option("--sms", sm_count_, sms_help);
  }
  app.add_option("--gpu-model", *typed_.mutable_gpu_model(),
                 "The card whose calibration applies (default: the local GPU)");
  app.add_option("--compiler", *typed_.mutable_compiler(), "nvrtc (default), nvrtc-no-pch or nvcc");
  app.add_option(
      "--force-tile", *typed_.mutable_force_tile(),
      "For development: use this candidate of `kiln explain` (default: $KILN_FORCE_TILE)");
}

CLI::Option* KeyFlags::AddShapeOption(CLI::App& app) {
  return app.add_option("--shape", shape_, "MxNxK, such as 128x4096x7168");
}

v1::RequestKey KeyFlags::Key() const {
  v1::RequestKey key = typed_;
  key.set_groups(groups_);
  key.set_sm_count(sm_count_);
  key.set_accumulate(accumulate_);
  key.set_batch_invariant(batch_invariant_);
  const char* forced = std::getenv("KILN_FORCE_TILE");
  if (key.force_tile().empty() && forced != nullptr) key.set_force_tile(forced);
  DefaultToLocalGpu(key);
  return key;
}

absl::StatusOr<v1::RequestKey> KeyFlags::KeyWithShape() const {
  KILN_ASSIGN_OR_RETURN(const Dimensions dimensions, ParseShape(shape_));
  if (dimensions.m.first != dimensions.m.last) {
    return absl::InvalidArgumentError("this command takes one value of M, not a range");
  }
  v1::RequestKey key = Key();
  key.mutable_shape()->set_m(dimensions.m.first);
  key.mutable_shape()->set_n(dimensions.n);
  key.mutable_shape()->set_k(dimensions.k);
  return key;
}

// Every spelling of an arch has the digits of its compute capability, and no others.
bool NamesCapability(std::string arch, int capability) {
  std::erase_if(arch, [](char c) { return !absl::ascii_isdigit(c); });
  return arch == absl::StrCat(capability);
}

void NoteAssumedGpu(const v1::RequestKey& sent, const v1::RequestKey& resolved) {
  if (sent.sm_count() != 0) return;
  Note(absl::StrCat("no ", sent.arch().empty() ? "" : "such ", "GPU here, so assuming ",
                    resolved.arch(), " with ", resolved.sm_count(),
                    " SMs; --arch and --sms choose another"));
}

}  // namespace kiln::tools::cli
