#include "client/tools/cli/key_flags.h"

#include <cstdlib>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/quote.h"
#include "client/tools/harness/gpu.h"
#include "client/tools/support/key.h"
#include "client/tools/support/shapes_file.h"
#include "client/tools/support/text.h"

namespace kiln::tools::cli {
namespace {

constexpr const char* kKernelGroup = "Which kernel";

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
  const auto add = [&](const std::string& name, const std::string& help) {
    app.add_option("--" + name, short_forms_[name], help);
  };
  app.option_defaults()->group(kKernelGroup);
  add("op", "The family, as `kiln families` lists it (default: the first)");
  app.add_option("--set", settings_, "NAME=VALUE, for any parameter of that family; repeatable")
      ->allow_extra_args(false)
      ->delimiter(',');
  for (const char* name : {"dtype", "layout", "groups", "group-layout", "out-dtype"}) {
    add(name, absl::StrCat("Short for --set ", SettingName(name), "=TEXT"));
  }
  app.add_flag("--accumulate", short_forms_["accumulate"], "Short for --set accumulate=1");
  app.add_flag("--batch-invariant", short_forms_["batch-invariant"],
               "Make a row's result independent of M");
  add("force-tile",
      "For development: use this candidate of `kiln explain` (default: $KILN_FORCE_TILE)");

  app.option_defaults()->group("Which GPU and compiler");
  add("arch", "Such as sm_90a (default: the local GPU's)");
  const std::string sms_help = "Multiprocessors to use (default: all of the local GPU's)";
  if (sm_counts == SmCounts::kSeveral) {
    app.add_option("--sms", sm_counts_, sms_help + "; may be repeated")->allow_extra_args(false);
  } else {
    app.add_option("--sms", sm_count_, sms_help);
  }
  add("gpu-model", "The card whose calibration applies (default: the local GPU)");
  add("compiler", "nvrtc (default), nvrtc-no-pch or nvcc");
}

CLI::Option* KeyFlags::AddShapeOption(CLI::App& app) {
  return app
      .add_option("--shape", shape_,
                  "MxNxK, such as 128x4096x7168, less what the family lacks or --set gives")
      ->group(kKernelGroup);
}

std::vector<std::string> KeyFlags::Settings() const {
  std::vector<std::string> settings = settings_;
  for (const auto& [name, value] : short_forms_) {
    if (!value.empty()) settings.push_back(absl::StrCat(name, "=", value));
  }
  return settings;
}

absl::StatusOr<v1::RequestKey> KeyFlags::Key() const {
  v1::RequestKey key;
  std::set<std::string> names;
  for (const std::string& setting : Settings()) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(setting, absl::MaxSplits('=', 1));
    const std::string name = SettingName(parts.first);
    if (name.empty() || parts.second.empty()) {
      return absl::InvalidArgumentError("--set takes NAME=VALUE, not " + Quote(setting, Printable));
    }
    if (!names.insert(name).second)
      return absl::InvalidArgumentError(Quote(name) + " is set twice");
    KILN_RETURN_IF_ERROR(SetInKey(key, name, parts.second));
  }
  key.set_sm_count(sm_count_);
  const char* forced = std::getenv("KILN_FORCE_TILE");
  if (key.force_tile().empty() && forced != nullptr) key.set_force_tile(forced);
  DefaultToLocalGpu(key);
  return key;
}

absl::StatusOr<v1::RequestKey> KeyFlags::KeyWithShape(Daemon& daemon) const {
  KILN_ASSIGN_OR_RETURN(const std::vector<Request> requests, Requests(daemon, ""));
  const Request& request = requests.front();
  if (request.m.first == request.m.last) return request.KeyAt(request.m.first);
  return absl::InvalidArgumentError("this command takes one value of M, not a range");
}

absl::StatusOr<std::vector<Request>> KeyFlags::Requests(Daemon& daemon,
                                                        const std::string& path) const {
  if (path.empty() != has_shape()) {
    return absl::InvalidArgumentError("give either a shapes file or --shape");
  }
  KILN_ASSIGN_OR_RETURN(const v1::RequestKey key, Key());
  KILN_ASSIGN_OR_RETURN(const Families families, ListFamilies(daemon));
  if (!path.empty()) return ReadShapesFile(path, families, key);
  KILN_ASSIGN_OR_RETURN(const Request request, ParseShape(shape_, families, key));
  return std::vector{request};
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
