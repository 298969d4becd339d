#include "daemon/compiler/worker/nvrtc.h"

#include <dlfcn.h>
#include <link.h>
#include <nvrtc.h>
#include <unistd.h>

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/c_strings.h"
#include "base/cuda_version.h"
#include "daemon/compiler/reports.h"
#include "daemon/compiler/scratch.h"
#include "daemon/compiler/versions.h"

namespace kiln::compiler {
namespace {

// Converts to a pointer to whichever function it is assigned to.
struct Symbol {
  template <typename Function>
  operator Function*() const {  // NOLINT(google-explicit-constructor)
    return reinterpret_cast<Function*>(address);
  }
  void* address;
};

using GetSize = nvrtcResult (*)(nvrtcProgram, size_t*);
using GetBytes = nvrtcResult (*)(nvrtcProgram, char*);

std::string BytesOf(nvrtcProgram program, GetSize get_size, GetBytes get_bytes) {
  size_t size = 0;
  if (get_size(program, &size) != NVRTC_SUCCESS || size == 0) return "";
  std::string bytes(size, '\0');
  return get_bytes(program, bytes.data()) == NVRTC_SUCCESS ? bytes : "";
}

std::string TextOf(nvrtcProgram program, GetSize get_size, GetBytes get_bytes) {
  std::string text = BytesOf(program, get_size, get_bytes);
  std::erase(text, '\0');  // Each phase that logs leaves a terminator.
  return text;
}

wire::Result::Outcome OutcomeOf(nvrtcResult status, const std::string& log) {
  if (status == NVRTC_SUCCESS) return wire::Result::SUCCEEDED;
  if (status == NVRTC_ERROR_OUT_OF_MEMORY || ReportsLackOfMemory(log)) {
    return wire::Result::OUT_OF_MEMORY;
  }
  return status == NVRTC_ERROR_COMPILATION || status == NVRTC_ERROR_INVALID_OPTION
             ? wire::Result::REJECTED
             : wire::Result::BROKE;
}

wire::NvrtcProgram WarmUpProgram(int version) {
  wire::NvrtcProgram program;
  program.set_name("kernel.cu");
  program.set_source("#define KILN\n#pragma nv_hdrstop\n__global__ void warm_up() {}\n");
  program.add_options("--gpu-architecture=sm_90a");
  if (version >= kFirstWithMinimal) program.add_options("--minimal");
  if (version >= kFirstWithOwnCache) program.add_options("--no-cache");
  return program;
}

}  // namespace

struct Nvrtc::Api {
  Symbol Require(const char* name) {
    void* address = dlsym(library, name);
    if (address == nullptr) missing = name;
    return {address};
  }

  void* library = nullptr;
  const char* missing = nullptr;
  decltype(&nvrtcVersion) version = Require("nvrtcVersion");
  decltype(&nvrtcGetErrorString) error_string = Require("nvrtcGetErrorString");
  decltype(&nvrtcCreateProgram) create = Require("nvrtcCreateProgram");
  decltype(&nvrtcDestroyProgram) destroy = Require("nvrtcDestroyProgram");
  decltype(&nvrtcAddNameExpression) add_name = Require("nvrtcAddNameExpression");
  decltype(&nvrtcCompileProgram) compile = Require("nvrtcCompileProgram");
  decltype(&nvrtcGetLoweredName) lowered_name = Require("nvrtcGetLoweredName");
  GetSize log_size = Require("nvrtcGetProgramLogSize");
  GetBytes log = Require("nvrtcGetProgramLog");
  GetSize cubin_size = Require("nvrtcGetCUBINSize");
  GetBytes cubin = Require("nvrtcGetCUBIN");
  GetSize ptx_size = Require("nvrtcGetPTXSize");
  GetBytes ptx = Require("nvrtcGetPTX");
  nvrtcResult (*set_pch_heap_size)(size_t) = Symbol{dlsym(library, "nvrtcSetPCHHeapSize")};
};

Nvrtc::Nvrtc() = default;
Nvrtc::~Nvrtc() = default;

absl::StatusOr<std::unique_ptr<Nvrtc>> Nvrtc::Load(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat("cannot load NVRTC: ", dlerror()));
  }
  std::unique_ptr<Nvrtc> nvrtc(new Nvrtc());
  nvrtc->api_ = std::make_unique<Api>(Api{handle});
  const Api& api = *nvrtc->api_;
  int major = 0;
  int minor = 0;
  if (api.version != nullptr) api.version(&major, &minor);
  nvrtc->version_ = ToolkitVersion(major, minor);
  if (nvrtc->version_ == 0 || (api.missing != nullptr && nvrtc->version_ >= kOldestToolkit)) {
    return absl::FailedPreconditionError(library + " is not a whole NVRTC library");
  }
  // NVRTC opens this by its bare name, which finds a pip wheel's only if it is already loaded.
  const std::string builtins = "libnvrtc-builtins.so." + CudaVersionName(nvrtc->version_);
  for (const std::string& path :
       {std::filesystem::path(library).replace_filename(builtins).string(), builtins}) {
    const link_map* loaded = nullptr;
    if (void* found = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
        found != nullptr && dlinfo(found, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0) {
      nvrtc->builtins_library_ = loaded->l_name;
      return nvrtc;
    }
  }
  if (nvrtc->version_ >= kOldestToolkit &&
      nvrtc->Compile(WarmUpProgram(nvrtc->version_)).outcome() != wire::Result::SUCCEEDED) {
    return absl::FailedPreconditionError(library + " cannot compile: it needs " + builtins);
  }
  return nvrtc;
}

void Nvrtc::PrepareToFork(const std::string& scratch_directory, int64_t pch_heap_bytes) {
  if (version_ < kOldestToolkit) return;
  wire::NvrtcProgram program = WarmUpProgram(version_);
  const absl::StatusOr<ScratchDirectory> scratch = ScratchDirectory::Create(scratch_directory);
  if (version_ >= kFirstWithPch && api_->set_pch_heap_size != nullptr && scratch.ok() &&
      HasRoomForPch(scratch->path()) && chdir(scratch->path().c_str()) == 0) {
    api_->set_pch_heap_size(pch_heap_bytes);
    pch_heap_bytes_ = pch_heap_bytes;
    program.add_options("--create-pch=warm-up.pch");
  }
  Compile(program);
}

wire::Result Nvrtc::Compile(const wire::NvrtcProgram& program) const {
  const Api& api = *api_;
  nvrtcProgram handle = nullptr;
  nvrtcResult status = api.create(
      &handle, program.source().c_str(), program.name().c_str(), program.header_names_size(),
      CStrings(program.header_contents()).data(), CStrings(program.header_names()).data());
  const absl::Cleanup destroy = [&] { api.destroy(&handle); };
  for (const std::string& expression : program.name_expressions()) {
    if (status == NVRTC_SUCCESS) status = api.add_name(handle, expression.c_str());
  }
  if (status == NVRTC_SUCCESS) {
    status = api.compile(handle, program.options_size(), CStrings(program.options()).data());
  }

  wire::Result result;
  result.set_log(TextOf(handle, api.log_size, api.log));
  result.set_outcome(OutcomeOf(status, result.log()));
  if (status != NVRTC_SUCCESS) {
    if (result.log().empty()) result.set_log(api.error_string(status));
    return result;
  }
  result.set_cubin(BytesOf(handle, api.cubin_size, api.cubin));
  if (program.want_ptx()) result.set_ptx(TextOf(handle, api.ptx_size, api.ptx));
  for (const std::string& expression : program.name_expressions()) {
    const char* name = "";
    api.lowered_name(handle, expression.c_str(), &name);
    result.add_lowered_names(name);
  }
  return result;
}

}  // namespace kiln::compiler
