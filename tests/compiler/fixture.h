#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "daemon/compiler/start.h"
#include "daemon/compiler/toolkit.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_dir.h"

namespace kiln::compiler {

inline void PrintTo(Backend backend, std::ostream* out) {
  *out << (backend == Backend::kNvcc    ? "Nvcc"
           : backend == Backend::kNvrtc ? "Nvrtc"
                                        : "NvrtcNoPch");
}

using testing::FailsWith;
using testing::Must;

// A kernel in the built-in style, which stores `value` times a constant from a nested header.
inline Job ScaleJob(int value, Backend backend = Backend::kNvrtc, int factor = 3) {
  return {
      .backend = backend,
      .arch = "sm_90a",
      .prefix = "#include \"kernels/scale.cuh\"\n",
      .body = absl::StrCat("extern \"C\" __global__ void scale(int* out) { *out = Scaled<", value,
                           ">(); }\n"),
      .headers = std::make_shared<Headers>(Headers{
          {"kernels/device/factor.cuh", absl::StrCat("constexpr int kFactor = ", factor, ";\n")},
          {"kernels/scale.cuh",
           "#pragma once\n#include \"kernels/device/factor.cuh\"\n"
           "template <int kValue> __device__ int Scaled() { return kValue * kFactor; }\n"}}),
      .entry = "scale"};
}

// Links the real NVRTC into `directory`.
inline void InstallNvrtc(const std::filesystem::path& directory) {
  std::filesystem::create_directories(directory);
  for (const auto& file : std::filesystem::directory_iterator(
           std::filesystem::path(FindToolkit("").nvrtc_library).parent_path())) {
    if (file.path().filename().string().starts_with("libnvrtc")) {
      std::filesystem::create_symlink(file, directory / file.path().filename());
    }
  }
}

// Instantiates 2^40 templates.
inline constexpr char kTemplateBlowUp[] = R"(
template <int N, long I> struct T { static const int v = T<N - 1, 2 * I>::v + T<N - 1, 2 * I + 1>::v; };
template <long I> struct T<0, I> { static const int v = 0; };
__device__ int total = T<40, 1>::v;
)";

class CompilerTest : public ::testing::Test {
 protected:
  // Starts on first use, with `options_` as they are then.
  Compiler& compiler() {
    if (compiler_ == nullptr) compiler_ = Must(StartCompiler(options_));
    return *compiler_;
  }
  void Restart() { compiler_.reset(); }
  Output MustCompile(const Job& job) { return Must(compiler().Compile(job)); }

  std::vector<std::filesystem::path> PchFiles() const {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(options_.directory)) {
      if (entry.path().extension() == ".pch") files.push_back(entry.path());
    }
    return files;
  }

  testing::TempDir dir_;
  Options options_{.directory = dir_ / "compiler", .workers = 2};

 private:
  std::unique_ptr<Compiler> compiler_;
};

class EveryBackend : public CompilerTest, public ::testing::WithParamInterface<Backend> {};

}  // namespace kiln::compiler
