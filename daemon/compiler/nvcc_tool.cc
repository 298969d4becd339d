#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "daemon/compiler/arguments.h"
#include "daemon/compiler/file_digests.h"
#include "daemon/compiler/preprocessor.h"
#include "daemon/compiler/reports.h"
#include "daemon/compiler/scratch.h"
#include "daemon/compiler/tool.h"
#include "daemon/compiler/versions.h"

// NVCC hands its arguments to a shell, so nothing that a client wrote may be one: names, defines
// and kernels all travel inside the source file, and every file has a fixed relative name.
namespace kiln::compiler {
namespace {

namespace fs = std::filesystem;
using Arguments = std::vector<std::string>;

constexpr size_t kMaxOutputBytes = 256 << 20;
// gcc lists the files that it opens, where NVCC's own list would believe a #line.
constexpr char kListHeaders[] = "-Xcompiler=-MD,-MF,kernel.d,-fno-canonical-system-headers";
constexpr char kNameMarker[] = "kiln_lowered_name_";

// NVCC has no name expressions. A pointer to each kernel instantiates it, and shows in the PTX
// what it is called.
std::string NvccSource(const Job& job) {
  std::string source = DefineDirectives(job, Defines::kLate);
  absl::StrAppend(&source, "#line 1 \"", absl::Utf8SafeCEscape(job.file_name), "\"\n", job.prefix,
                  job.body, "\n\n#line 1 \"kernel names\"\n");
  for (size_t i = 0; i < job.kernels.size(); ++i) {
    absl::StrAppend(&source, "__device__ void* ", kNameMarker, i, " = (void*)(", job.kernels[i],
                    ");\n");
  }
  return source;
}

// Moves the pointers that NvccSource() added out of the PTX and into `result`.
void TakeLoweredNames(absl::string_view ptx, size_t count, wire::Result& result) {
  for (size_t i = 0; i < count; ++i) result.add_lowered_names();
  for (const absl::string_view line : absl::StrSplit(ptx, '\n')) {
    // Such a line is .global .align 8 .u64 kiln_lowered_name_0 = _Z6reduceIfEvPT_;
    const std::vector<absl::string_view> parts = absl::StrSplit(line, kNameMarker);
    const std::pair<absl::string_view, absl::string_view> sides =
        absl::StrSplit(parts.back(), " = ");
    size_t index = 0;
    if (parts.size() == 2 && absl::SimpleAtoi(sides.first, &index) && index < count) {
      result.set_lowered_names(static_cast<int>(index),
                               std::string(absl::StripSuffix(sides.second, ";")));
    } else {
      absl::StrAppend(result.mutable_ptx(), line, "\n");
    }
  }
}

// Returns what follows the first `name` in the output of `nvcc --dryrun`, up to one of `ends`.
std::string Setting(const std::string& dry_run, const std::string& name, const char* ends = "\n") {
  const size_t found = dry_run.find(name);
  if (found == std::string::npos) return "";
  const size_t start = found + name.size();
  return dry_run.substr(start, dry_run.find_first_of(ends, start) - start);
}

// Returns where the C library is, and so the loader and the rest of the system's.
std::string SharedLibraryDirectory() {
  Dl_info libc{};
  if (dladdr(gnu_get_libc_version(), &libc) == 0) return "/usr/lib";
  return fs::path(libc.dli_fname).parent_path();
}

// A compiler can read the folders of its programs and shared libraries too, which no key covers.
absl::Status CheckReadOnlyKeyedFiles(const Job& job, const fs::path& directory) {
  KILN_ASSIGN_OR_RETURN(const std::string rule, ReadFile(directory / "kernel.d", kMaxOutputBytes));
  std::error_code gone;
  std::vector<fs::path> roots = {fs::canonical(directory, gone)};
  for (const auto& tree : KeyedTrees(job)) roots.emplace_back(tree.directory);
  const auto is_keyed = [&](const fs::path& file) {
    return std::ranges::any_of(roots, [&](const fs::path& root) { return IsWithin(file, root); });
  };
  for (const std::string& name : Prerequisites(rule)) {
    // A tree's key follows its links, so the path may lie in it either way.
    const fs::path file = directory / name;
    if (!is_keyed(file.lexically_normal()) && !is_keyed(fs::canonical(file, gone))) {
      return absl::InvalidArgumentError(absl::StrCat(
          "error: ", name, " is in none of the folders that a source may include from"));
    }
  }
  return absl::OkStatus();
}

class NvccTool final : public Tool {
 public:
  NvccTool(const Toolkit& toolkit, const Options& options)
      : Tool(Backend::kNvcc, toolkit, options) {}

  absl::StatusOr<Installation> Probe() override {
    if (toolkit().host_compiler.empty()) {
      return absl::FailedPreconditionError("NVCC needs gcc, and there is none on kilnd's PATH");
    }
    KILN_ASSIGN_OR_RETURN(const std::string steps,
                          Ask({toolkit().nvcc, "--dryrun", "--cubin", "kernel.cu"}));
    KILN_ASSIGN_OR_RETURN(const std::string preprocessor,
                          Ask({toolkit().host_compiler, "-print-prog-name=cc1plus"}));
    int major = 0;
    int minor = 0;
    if (!absl::SimpleAtoi(Setting(steps, "__CUDACC_VER_MAJOR__=", " \n"), &major) ||
        !absl::SimpleAtoi(Setting(steps, "__CUDACC_VER_MINOR__=", " \n"), &minor)) {
      return absl::FailedPreconditionError(toolkit().nvcc + " does not report its version");
    }
    // Distributions scatter the parts, and may make nvcc itself a script. What is missing from this
    // list is either elsewhere on it, or makes every compile fail.
    const std::string here = Setting(steps, "#$ _HERE_=");
    Installation found{"NVCC", ToolkitVersion(major, minor)};
    for (const std::string& path : {toolkit().nvcc, here + "/ptxas", here + "/cicc",
                                    Setting(steps, "#$ CICC_PATH=") + "/cicc",
                                    Setting(steps, "#$ NVVMIR_LIBRARY_DIR=") + "/libdevice.10.bc",
                                    toolkit().host_compiler, preprocessor}) {
      if (FileStamp::Of(path).size > 0) found.binaries.push_back(path);
    }
    if (found.version < kOldestToolkit) return found;

    KILN_ASSIGN_OR_RETURN(found.implicit_headers, ImplicitHeaders());
    KILN_ASSIGN_OR_RETURN(const std::string search,
                          Ask({toolkit().host_compiler, "-E", "-v", "-x", "c++", "/dev/null"}));
    found.system_headers = SystemIncludeDirectories(search);
    return found;
  }

  absl::StatusOr<Compiled> Compile(const Job& job, Deadline deadline) override {
    KILN_ASSIGN_OR_RETURN(const auto scratch, ScratchDirectory::Create(scratch_root()));
    const fs::path directory = scratch.path();
    KILN_RETURN_IF_ERROR(scratch.Write(kHeadersFolder, *job.headers));
    KILN_RETURN_IF_ERROR(WriteFile(directory / "kernel.cu", NvccSource(job)));
    // The preprocessor reads macros from such a file before it includes anything.
    KILN_RETURN_IF_ERROR(
        WriteFile(directory / "kernel.macros", DefineDirectives(job, Defines::kEarly)));

    wire::Invocation invocation = InvocationIn(directory, NvccArguments(job));
    if (Confines(job)) *invocation.mutable_sandbox() = SandboxFor(job, directory);
    const auto run = [&](std::initializer_list<const char*> words) {
      wire::Invocation step = invocation;
      for (const char* word : words) step.mutable_command()->add_arguments(word);
      return Invoke(job, step, deadline);
    };

    const bool stops_at_ptx = NeedsPtx(job) || !job.kernels.empty();
    KILN_ASSIGN_OR_RETURN(wire::Result result,
                          run({"-Xcompiler=-imacros,kernel.macros", kListHeaders, "kernel.cu",
                               stops_at_ptx ? "--ptx" : "--cubin", "-o",
                               stops_at_ptx ? "kernel.ptx" : "kernel.cubin"}));
    if (result.outcome() != wire::Result::SUCCEEDED) return Compiled{std::move(result)};
    if (Confines(job)) KILN_RETURN_IF_ERROR(CheckReadOnlyKeyedFiles(job, directory));
    if (stops_at_ptx) {
      KILN_ASSIGN_OR_RETURN(const std::string ptx,
                            ReadFile(directory / "kernel.ptx", kMaxOutputBytes));
      TakeLoweredNames(ptx, job.kernels.size(), result);
      KILN_RETURN_IF_ERROR(WriteFile(directory / "kernel.ptx", result.ptx()));
      KILN_ASSIGN_OR_RETURN(const wire::Result last,
                            run({"--cubin", "kernel.ptx", "-o", "kernel.cubin"}));
      result.set_outcome(last.outcome());
      result.mutable_log()->append(last.log());
    }
    if (result.outcome() == wire::Result::SUCCEEDED) {
      KILN_ASSIGN_OR_RETURN(*result.mutable_cubin(),
                            ReadFile(directory / "kernel.cubin", kMaxOutputBytes));
    }
    return Compiled{std::move(result)};
  }

 private:
  Arguments NvccArguments(const Job& job) const {
    Arguments arguments = CompilerFlags(job);
    if (installation().version < kFirstWithOwnCache) std::erase(arguments, "--frandom-seed=1");
    arguments.insert(arguments.begin(), {toolkit().nvcc, absl::StrCat("-I", kHeadersFolder)});
    // Names in anonymous namespaces would otherwise hold a hash of the scratch directory.
    arguments.insert(arguments.end(), {"-Xcicc", "--orig_src_path_name=kernel.cu"});
    for (const auto& tree : SearchedTrees(job)) arguments.push_back("-I" + tree.directory);
    return arguments;
  }

  wire::Invocation InvocationIn(const std::string& directory, const Arguments& arguments) const {
    wire::Invocation invocation;
    wire::Command& command = *invocation.mutable_command();
    command.set_directory(directory);
    for (const std::string& argument : arguments) command.add_arguments(argument);
    command.add_environment("PATH=" + fs::path(toolkit().host_compiler).parent_path().string() +
                            ":/usr/bin:/bin");
    command.add_environment("TMPDIR=.");
    return invocation;
  }

  // NVCC and gcc need themselves, a shell, shared libraries and the system's headers.
  wire::Sandbox SandboxFor(const Job& job, const std::string& directory) const {
    wire::Sandbox sandbox;
    sandbox.add_writable(directory);
    sandbox.add_writable("/dev/null");
    for (const auto& tree : KeyedTrees(job)) sandbox.add_readable(tree.directory);
    sandbox.add_readable("/etc/ld.so.cache");
    std::error_code gone;
    sandbox.add_executable("/bin/sh");
    sandbox.add_executable(SharedLibraryDirectory());
    for (const std::string& binary : installation().binaries) {
      const fs::path folder = fs::canonical(binary, gone).parent_path();
      sandbox.add_executable(folder == "/usr/bin" ? binary : folder.string());
    }
    return sandbox;
  }

  // Returns what every compile includes unasked. Compiling an empty file to list them also shows
  // that NVCC accepts this gcc and that its parts fit together, which pip's wheels do not ensure.
  absl::StatusOr<std::vector<std::string>> ImplicitHeaders() {
    KILN_ASSIGN_OR_RETURN(const auto scratch, ScratchDirectory::Create(scratch_root()));
    Arguments arguments = {toolkit().nvcc, kListHeaders, "--cubin", "-x",
                           "cu",           "/dev/null",  "-o",      "kernel.cubin"};
    for (const std::string& directory : toolkit().include_directories) {
      arguments.push_back("-I" + directory);
    }
    KILN_RETURN_IF_ERROR(AskIn(scratch, arguments).status());
    KILN_ASSIGN_OR_RETURN(const std::string rule, ReadFile(scratch.path() + "/kernel.d"));
    std::vector<std::string> headers = Prerequisites(rule);
    std::erase(headers, "/dev/null");
    return headers;
  }

  // Returns the output of a command that asks a compiler about itself.
  absl::StatusOr<std::string> Ask(const Arguments& arguments) {
    KILN_ASSIGN_OR_RETURN(const auto scratch, ScratchDirectory::Create(scratch_root()));
    return AskIn(scratch, arguments);
  }

  absl::StatusOr<std::string> AskIn(const ScratchDirectory& scratch, const Arguments& arguments) {
    KILN_ASSIGN_OR_RETURN(
        const wire::Result result,
        pool().Run(InvocationIn(scratch.path(), arguments), WorkerPool::Use::kShared,
                   Clock::now() + std::chrono::minutes(1)));
    if (result.outcome() != wire::Result::SUCCEEDED) {
      return absl::FailedPreconditionError(arguments[0] +
                                           " does not run: " + ReadableLog(result.log()));
    }
    return std::string(absl::StripAsciiWhitespace(result.log()));
  }
};

}  // namespace

std::shared_ptr<Tool> MakeNvccTool(const Toolkit& toolkit, const Options& options) {
  return std::make_shared<NvccTool>(toolkit, options);
}

}  // namespace kiln::compiler
