#include "client/tools/cli/parts.h"

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "client/autostart/environment.h"
#include "client/shims/scratch.h"
#include "client/shims/shadow.h"
#include "client/tools/support/text.h"
#include "proto/shadow_toolkit.h"

namespace kiln::tools::cli {
namespace {

using autostart::Variable;

// These folders of the Python package each turn a part on, from PYTHONPATH.
constexpr const char* kDeepGemmSite = "stand_in/site";
constexpr const char* kLayersSite = "plugins/site";
constexpr const char* kTritonSite = "triton_site";

enum class ListEnd { kFront, kBack };

std::vector<std::string> ListEntries(const Setup& setup, const char* name) {
  const std::string list =
      setup.variables.contains(name) ? setup.variables.at(name) : Variable(name);
  if (list.empty()) return {};
  return absl::StrSplit(list, ':');
}

// An entry that is there already is moved, so a `kiln exec` within another changes nothing.
absl::Status AddToList(Setup& setup, const char* name, const std::string& entry, ListEnd end) {
  if (entry.find(':') != std::string::npos) {
    return absl::InvalidArgumentError(entry + " has a colon, so it cannot go on " + name);
  }
  std::vector<std::string> entries = ListEntries(setup, name);
  std::erase(entries, entry);
  entries.insert(end == ListEnd::kFront ? entries.begin() : entries.end(), entry);
  setup.variables[name] = absl::StrJoin(entries, ":");
  return absl::OkStatus();
}

void RemoveFromList(Setup& setup, const char* name, const auto& is_unwanted) {
  std::vector<std::string> entries = ListEntries(setup, name);
  if (std::erase_if(entries, is_unwanted) > 0) setup.variables[name] = absl::StrJoin(entries, ":");
}

absl::StatusOr<std::filesystem::path> FindPythonPackage() {
  const auto is_package = [](const std::filesystem::path& folder) {
    return access((folder / "triton_cache.py").c_str(), R_OK) == 0;
  };
  // This program is in the wheel's kiln/bin, or in a build folder's bin.
  const std::filesystem::path prefix =
      std::filesystem::path(autostart::Locate("/proc/self/exe")).parent_path().parent_path();
  for (const std::filesystem::path& folder : {prefix, prefix / "python/kiln"}) {
    if (is_package(folder)) return folder;
  }
  for (const std::filesystem::path folder : PythonFolders()) {
    if (is_package(folder / "kiln")) return autostart::Locate(folder / "kiln");
  }
  return absl::NotFoundError("it needs Kiln's Python package: install the wheel");
}

// The command may run another Python than the one that has Kiln, and must get nothing else of that
// one's. So it gets a folder with a link to the package alone.
absl::StatusOr<std::filesystem::path> ExposePythonPackage(Setup& setup) {
  static const absl::StatusOr<std::filesystem::path> package = FindPythonPackage();
  KILN_RETURN_IF_ERROR(package.status());
  const std::string folder =
      setup.folder / ("python-" + Sha256Hex(package->native()).substr(0, 12));
  KILN_RETURN_IF_ERROR(nvcc::SetLink(folder + "/kiln", *package));
  KILN_RETURN_IF_ERROR(AddToList(setup, "PYTHONPATH", folder, ListEnd::kBack));
  return package;
}

absl::Status TurnOnDeepGemm(Setup& setup) {
  KILN_ASSIGN_OR_RETURN(const std::filesystem::path package, ExposePythonPackage(setup));
  return AddToList(setup, "PYTHONPATH", package / kDeepGemmSite, ListEnd::kFront);
}

absl::Status TurnOnLayers(Setup& setup) {
  KILN_ASSIGN_OR_RETURN(const std::filesystem::path package, ExposePythonPackage(setup));
  return AddToList(setup, "PYTHONPATH", package / kLayersSite, ListEnd::kBack);
}

absl::Status TurnOnNvcc(Setup& setup) {
  KILN_ASSIGN_OR_RETURN(const std::string toolkit, nvcc::FindToolkit());
  KILN_ASSIGN_OR_RETURN(const std::string stand_in, nvcc::FindStandIn());
  KILN_ASSIGN_OR_RETURN(const auto shadow, nvcc::Shadow::Make(setup.folder, toolkit, stand_in));
  if (nvcc::PathHasAnotherNvcc(toolkit)) {
    Note("the nvcc on PATH is not that of " + toolkit + ", so it stays in use and is not cached");
  } else {
    // With no PATH at all, programs are sought here.
    if (Variable("PATH").empty()) setup.variables["PATH"] = "/bin:/usr/bin";
    KILN_RETURN_IF_ERROR(AddToList(setup, "PATH", shadow.path_entry, ListEnd::kFront));
  }
  setup.variables["CUDA_HOME"] = shadow.home;
  if (!Variable("CUDA_PATH").empty()) setup.variables["CUDA_PATH"] = shadow.home;
  return absl::OkStatus();
}

absl::Status TurnOnTriton(Setup& setup) {
  if (!Variable("TRITON_CACHE_MANAGER").empty()) {
    return absl::AlreadyExistsError("TRITON_CACHE_MANAGER names another manager");
  }
  KILN_ASSIGN_OR_RETURN(const std::filesystem::path package, ExposePythonPackage(setup));
  return AddToList(setup, "PYTHONPATH", package / kTritonSite, ListEnd::kFront);
}

// The site may be that of another install of Kiln.
void RemoveSite(Setup& setup, const char* site) {
  RemoveFromList(setup, "PYTHONPATH", [&](const std::string& folder) {
    return absl::EndsWith(folder, absl::StrCat("/kiln/", site));
  });
}

void TurnOffNvcc(Setup& setup) {
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    const std::string home = Variable(name);
    if (Unshadowed(home) != home) setup.variables[name] = Unshadowed(home);
  }
  RemoveFromList(setup, "PATH", [](const std::filesystem::path& folder) {
    const std::string home = folder.parent_path();
    return Unshadowed(home) != home;
  });
}

constexpr std::array kParts = {
    Part{"deep-gemm", TurnOnDeepGemm, [](Setup& setup) { RemoveSite(setup, kDeepGemmSite); }},
    Part{"layers", TurnOnLayers, [](Setup& setup) { RemoveSite(setup, kLayersSite); }},
    Part{"nvcc", TurnOnNvcc, TurnOffNvcc},
    Part{"triton", TurnOnTriton, [](Setup& setup) { RemoveSite(setup, kTritonSite); }},
};

}  // namespace

std::span<const Part> AllParts() { return kParts; }

std::vector<std::string> PythonFolders() {
  const absl::StatusOr<nvcc::Scratch> scratch = nvcc::Scratch::Create();
  if (!scratch.ok()) return {};
  const absl::StatusOr<nvcc::Ending> ending =
      scratch->Run({"python3", "-c", "import sys; print(*sys.path, sep='\\n')"});
  return absl::StrSplit(ending.value_or(nvcc::Ending()).standard_output, '\n', absl::SkipEmpty());
}

}  // namespace kiln::tools::cli
