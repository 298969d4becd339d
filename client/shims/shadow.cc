#include "client/shims/shadow.h"

#include <unistd.h>

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "client/autostart/environment.h"
#include "client/shims/scratch.h"
#include "proto/shadow_toolkit.h"

namespace kiln::nvcc {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPathFolder = "path";

// Links each entry of `real` but those that the shadow has of its own.
absl::Status Mirror(const fs::path& real, const fs::path& shadow, const Words& own) {
  std::error_code error;
  for (const fs::path& entry : fs::directory_iterator(real, error)) {
    if (std::ranges::count(own, entry.filename().native()) > 0) continue;
    KILN_RETURN_IF_ERROR(SetLink(shadow / entry.filename(), entry));
  }
  if (!error) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot list ", real.native(), ": ", error.message()));
}

}  // namespace

absl::StatusOr<std::string> FindToolkit() {
  fs::path toolkit = autostart::Variable("CUDA_HOME");
  if (toolkit.empty()) toolkit = autostart::Variable("CUDA_PATH");
  if (const fs::path nvcc = autostart::Locate("nvcc");
      toolkit.empty() && nvcc.filename() == "nvcc") {
    toolkit = nvcc.parent_path().parent_path();
  }
  if (toolkit.empty()) toolkit = "/usr/local/cuda";
  std::error_code no_working_folder;
  toolkit = (fs::absolute(Unshadowed(toolkit), no_working_folder) / "").parent_path();
  if (access((toolkit / "bin/nvcc").c_str(), X_OK) == 0) return toolkit.native();
  return absl::NotFoundError(toolkit.native() + " has no bin/nvcc: set CUDA_HOME to a toolkit");
}

bool PathHasAnotherNvcc(const std::string& toolkit) {
  fs::path nvcc = autostart::Locate("nvcc");
  if (!nvcc.is_absolute()) return false;
  if (const std::string home = nvcc.parent_path().parent_path(); Unshadowed(home) != home) {
    nvcc = Unshadowed(home) + "/bin/nvcc";
  }
  std::error_code absent;
  return !fs::equivalent(nvcc, toolkit + "/bin/nvcc", absent);
}

absl::StatusOr<std::string> FindStandIn() {
  std::string path = autostart::Locate(autostart::BesideThisProgram("kiln-nvcc"));
  if (path.starts_with('/')) return path;
  return absl::NotFoundError("kiln-nvcc is neither beside this program nor on PATH");
}

absl::StatusOr<Shadow> Shadow::Make(const fs::path& parent, const std::string& toolkit,
                                    const std::string& stand_in) {
  const fs::path real = toolkit;
  const fs::path home = parent / ("cuda-" + Sha256Hex(toolkit).substr(0, 12));
  KILN_RETURN_IF_ERROR(SetLink(home / kShadowedToolkitLink, real));
  Words own = {"bin", kPathFolder};
  // JITs know not to pass /usr/include to -isystem, which breaks libstdc++'s #include_next. They
  // would not know it by another name, and the compiler searches it anyway.
  if (real == "/usr") own.emplace_back("include");
  KILN_RETURN_IF_ERROR(Mirror(real, home, own));
  KILN_RETURN_IF_ERROR(Mirror(real / "bin", home / "bin", {"nvcc"}));

  // A link would not do, since callers resolve it to find the toolkit. This also outlasts Kiln's
  // removal, in the build files that name it.
  const std::string ours = ShellQuote(stand_in);
  const std::string nvcc = ShellQuote(real / "bin/nvcc");
  const std::string script = absl::StrCat("#!/bin/sh\n[ -x ", ours, " ] && exec ", ours, " ", nvcc,
                                          " \"$@\"\nexec ", nvcc, " \"$@\"\n");
  for (const fs::path& path : {home / "bin/nvcc", home / kPathFolder / "nvcc"}) {
    if (ReadFile(path).value_or("") == script) continue;
    KILN_RETURN_IF_ERROR(ReplaceFile(path, script, fs::perms{0755}));
  }
  return Shadow{home, home / kPathFolder};
}

absl::Status SetLink(const fs::path& link, const fs::path& target) {
  std::error_code error;
  if (fs::read_symlink(link, error) == target) return absl::OkStatus();
  fs::create_directories(link.parent_path(), error);
  const fs::path partial = link.parent_path() / absl::StrCat(".partial-", std::random_device()());
  if (symlink(target.c_str(), partial.c_str()) == 0 && rename(partial.c_str(), link.c_str()) == 0) {
    return absl::OkStatus();
  }
  absl::Status failure = ErrnoError("cannot make " + link.native());
  unlink(partial.c_str());
  return failure;
}

std::string ShellQuote(const std::string& word) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("/._-:,+", c);
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

}  // namespace kiln::nvcc
