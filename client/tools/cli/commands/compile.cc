#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/sha256.h"
#include "client/tools/cli/commands.h"
#include "client/tools/cli/local_headers.h"
#include "client/tools/harness/gpu.h"
#include "client/tools/support/files.h"
#include "client/tools/support/json.h"
#include "client/tools/support/parallel.h"
#include "client/tools/support/progress.h"
#include "client/tools/support/text.h"
#include "client/tools/support/unicode.h"
#include "proto/causes.h"

namespace kiln::tools::cli {
namespace {

// A unit becomes one cubin.
struct CompileUnit {
  std::vector<std::string> kernels;
  std::string output;  // With none, the compile only fills the cache.
  v1::CompileResponse response;
};

// "reduce<float, 256>" gives "reduce_float_256", and a digest that keeps it apart from the rest.
std::string CubinFileName(const std::string& kernel) {
  std::string words = kernel.substr(0, 100);
  std::replace_if(
      words.begin(), words.end(), [](char c) { return !absl::ascii_isalnum(c); }, ' ');
  return absl::StrCat(absl::StrJoin(absl::StrSplit(words, ' ', absl::SkipEmpty()), "_"), "-",
                      Sha256Hex(kernel).substr(0, 8), ".cubin");
}

// Returns the target that programs on this machine ask for, with all of their GPU's instructions.
std::string LocalTarget() {
  const absl::StatusOr<harness::GpuInfo> gpu = harness::DescribeGpu();
  return gpu.ok() ? absl::StrCat("sm_", gpu->capability, gpu->capability >= 90 ? "a" : "") : "";
}

std::string PrintableLines(absl::string_view text) {
  std::vector<std::string> lines;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) lines.push_back(Printable(line));
  return absl::StrJoin(lines, "\n");
}

void PrintUnits(const std::vector<CompileUnit>& units) {
  std::vector<Row> rows;
  std::set<std::string> logs;
  for (const CompileUnit& unit : units) {
    const std::string& log = unit.response.log();
    if (!log.empty() && logs.insert(log).second) Note(PrintableLines(log));
    const v1::ArtifactMetadata& metadata = unit.response.artifact().metadata();
    const std::string compile =
        unit.response.artifact().cache_hit()
            ? "cached"
            : absl::StrCat(
                  FormatSeconds(static_cast<double>(metadata.compile_microseconds()) / 1e6),
                  metadata.used_pch() ? " with PCH" : "");
    for (const v1::CompiledKernel& kernel : unit.response.kernels()) {
      rows.push_back({kernel.name(), metadata.arch(), absl::StrCat(kernel.registers()),
                      absl::StrCat(kernel.spill_bytes()), metadata.compiler(), compile, unit.output,
                      kernel.lowered_name()});
    }
  }
  if (!rows.empty())
    PrintTable({"kernel", "arch", "registers", "spills", "compiler", "compile", "file", "entry"},
               rows);
}

void PrintUnitsAsJson(const std::vector<CompileUnit>& units,
                      const std::vector<absl::Status>& statuses) {
  std::vector<Json> cubins;
  std::vector<Json> failures;
  for (size_t i = 0; i < units.size(); ++i) {
    const v1::CompileResponse& response = units[i].response;
    if (statuses[i].ok()) {
      cubins.push_back(Json::object({{"file", units[i].output},
                                     {"kernels", response.kernels()},
                                     {"artifact", response.artifact()},
                                     {"log", response.log()}}));
    } else {
      failures.push_back(Json::object(
          {{"kernels", units[i].kernels}, {"error", std::string(statuses[i].message())}}));
    }
  }
  PrintJson(Json::object({{"cubins", cubins}, {"failures", failures}}));
}

// Reports the first failure in full, and which kernels failed.
absl::Status CompileVerdict(const std::vector<CompileUnit>& units,
                            const std::vector<absl::Status>& statuses) {
  absl::Status first;
  std::vector<std::string> failed;
  for (size_t i = 0; i < units.size(); ++i) {
    first.Update(statuses[i]);
    if (!statuses[i].ok()) failed.push_back(absl::StrJoin(units[i].kernels, ", "));
  }
  if (first.ok()) return first;
  std::string message(first.message());
  if (units.size() > 1) {
    absl::StrAppend(&message, "\n", failed.size(), " of ", units.size(), " kernels failed",
                    failed.size() < units.size() ? ":\n  " + absl::StrJoin(failed, "\n  ") : "");
  }
  // A source that does not compile is a failure, not bad usage.
  const bool broken = first.GetPayload(kCauseTrailer) == kCompileFailed;
  return {broken ? absl::StatusCode::kFailedPrecondition : first.code(), PrintableLines(message)};
}

class CompileCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_option("FILE", source_, "CUDA source, or - for standard input")->required();
    app.fallthrough(false)->allow_extras()->parse_complete_callback([this, &app] {
      stray_words_ = app.remaining();
      std::erase(stray_words_, "--");
    });
    app.option_defaults()->group("What to compile");
    app.add_option("-k,--kernel", kernels_,
                   "Kernel to instantiate, such as 'reduce<float, 256>'; repeatable")
        ->allow_extra_args(false);
    app.add_option("--kernels-from", kernel_list_, "File with one such kernel a line");
    app.add_option("-l,--library", libraries_,
                   "Header library that kilnd has registered; repeatable")
        ->allow_extra_args(false);
    app.add_option("-I,--include", include_directories_,
                   "Directory of your own headers; repeatable")
        ->allow_extra_args(false);
    app.add_option("-D,--define", defines_, "NAME or NAME=VALUE; repeatable")
        ->allow_extra_args(false);

    app.option_defaults()->group("How to compile");
    app.add_option("-X,--option", options_,
                   "Compiler option, as in --option=--use_fast_math; repeatable")
        ->allow_extra_args(false);
    app.add_option("--arch", targets_, "Such as sm_90a (default: the local GPU's, else sm_90a)")
        ->allow_extra_args(false);
    app.add_option("--compiler", *request_.mutable_compiler(),
                   "nvrtc, nvrtc-no-pch or nvcc (default: nvrtc, or nvcc if the source needs it)");

    app.option_defaults()->group("Output");
    app.add_flag("--ptx", want_ptx_, "Also write the PTX, beside each cubin");
    app.add_option("-o,--output", output_,
                   "File for one cubin with every kernel, or directory for a cubin each");
    app.footer(
        "nvcc's own flags work too, such as -arch=sm_80, -O3, -std=c++20 and --use_fast_math.");
  }

  absl::Status Run(const Context& context) override {
    targets_.erase("");
    KILN_RETURN_IF_ERROR(CheckUsage());
    KILN_RETURN_IF_ERROR(CheckOutputIsNoInput());
    KILN_RETURN_IF_ERROR(ReadKernelList());
    request_.mutable_libraries()->Add(libraries_.begin(), libraries_.end());
    request_.mutable_defines()->Add(defines_.begin(), defines_.end());
    request_.mutable_options()->Add(options_.begin(), options_.end());
    KILN_RETURN_IF_ERROR(AddSourceAndHeaders(source_, include_directories_, request_));
    request_.set_want_ptx(want_ptx_);
    request_.mutable_fetch()->set_omit_cubins(output_.empty());
    request_.set_arch(targets_.empty() ? LocalTarget() : *targets_.begin());

    std::vector<CompileUnit> units = MakeUnits();
    std::vector<absl::Status> statuses;
    {
      Progress progress("compiling", std::ssize(units));
      statuses = CallForEach(units.size(), [&](size_t i) {
        absl::Status status = Compile(context.daemon, units[i]);
        progress.Advance();
        return status;
      });
    }
    if (context.json) {
      PrintUnitsAsJson(units, statuses);
    } else {
      PrintUnits(units);
    }
    return CompileVerdict(units, statuses);
  }

 private:
  absl::Status CheckUsage() const {
    if (!stray_words_.empty()) {
      // Any unknown flag is taken for a compiler's switch, which leaves its value over.
      return absl::InvalidArgumentError(absl::StrCat(
          "give one source, not ", source_, " and ", absl::StrJoin(stray_words_, " and "),
          options_.empty() ? "" : "; these were read as compiler options: ",
          absl::StrJoin(options_, " ")));
    }
    if (want_ptx_ && output_.empty()) return absl::InvalidArgumentError("--ptx needs --output");
    if (output_.ends_with(".ptx")) {
      return absl::InvalidArgumentError(
          "--output names the cubin: `-o NAME.cubin --ptx` writes NAME.ptx beside it");
    }
    if (targets_.size() > 1) {
      return absl::InvalidArgumentError(absl::StrCat(
          "a cubin has one target, so compile once for each of ", absl::StrJoin(targets_, ", ")));
    }
    return absl::OkStatus();
  }

  // Headers go by their extension, which also guards sources that this command does not read.
  absl::Status CheckOutputIsNoInput() const {
    const std::filesystem::path output = output_;
    const std::set<std::string> source_extensions = {".cu", ".cuh", ".h", ".hpp", ".inl"};
    std::error_code absent;
    if (is_regular_file(output, absent) &&
        (equivalent(output, source_, absent) || equivalent(output, kernel_list_, absent) ||
         source_extensions.contains(output.extension()))) {
      return absl::InvalidArgumentError("--output would overwrite the source " + output_);
    }
    return absl::OkStatus();
  }

  absl::Status ReadKernelList() {
    if (kernel_list_.empty()) return absl::OkStatus();
    KILN_ASSIGN_OR_RETURN(const std::string list, ReadInput(kernel_list_, 1 << 20));
    for (absl::string_view line : absl::StrSplit(DecodeText(list), '\n')) {
      line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
      if (!line.empty()) kernels_.emplace_back(line);
    }
    return kernels_.empty() ? absl::InvalidArgumentError(kernel_list_ + " names no kernel")
                            : absl::OkStatus();
  }

  // Kernels compile apart, and so in parallel, unless they are to share a file.
  std::vector<CompileUnit> MakeUnits() const {
    const std::filesystem::path output = output_;
    std::error_code absent;
    const bool to_directory =
        !output.has_filename() || is_directory(output, absent) ||
        (kernels_.size() > 1 && !output.has_extension() && !exists(output, absent));
    if (!to_directory) return {{kernels_, output_}};
    const auto file_for = [&](const std::string& name) {
      return output.empty() ? output : output / CubinFileName(name);
    };
    if (kernels_.empty()) return {{{}, file_for(request_.file_name())}};
    std::vector<CompileUnit> units;
    std::set<std::string> seen;
    for (const std::string& kernel : kernels_) {
      if (seen.insert(kernel).second) units.push_back({{kernel}, file_for(kernel)});
    }
    return units;
  }

  absl::Status Compile(Daemon& daemon, CompileUnit& unit) const {
    v1::CompileRequest request = request_;
    request.mutable_kernels()->Add(unit.kernels.begin(), unit.kernels.end());
    KILN_ASSIGN_OR_RETURN(unit.response, daemon.Call<v1::CompileResponse>(request));
    if (unit.output.empty()) return absl::OkStatus();
    std::filesystem::path path = unit.output;
    std::error_code reported_by_write;
    if (unit.output != output_) create_directories(path.parent_path(), reported_by_write);
    KILN_RETURN_IF_ERROR(WriteOutput(path, unit.response.artifact().cubin()));
    if (!want_ptx_) return absl::OkStatus();
    if (path.extension() == ".cubin") path.replace_extension();
    return WriteOutput(path += ".ptx", unit.response.ptx());
  }

  v1::CompileRequest request_;
  std::string source_;
  std::vector<std::string> stray_words_;
  std::string kernel_list_;
  std::string output_;
  // A set, since nvcc's command lines often name one target twice: for its code and for its PTX.
  std::set<std::string> targets_;
  std::vector<std::string> kernels_;
  std::vector<std::string> libraries_;
  std::vector<std::string> include_directories_;
  std::vector<std::string> defines_;
  std::vector<std::string> options_;
  bool want_ptx_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCompileCommand() { return std::make_unique<CompileCommand>(); }

}  // namespace kiln::tools::cli
