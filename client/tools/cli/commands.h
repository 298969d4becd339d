#pragma once

#include <array>
#include <memory>

#include "client/tools/cli/command.h"

namespace kiln::tools::cli {

// Each is defined in the file of its name under commands/.
std::unique_ptr<Command> MakeExecCommand();
std::unique_ptr<Command> MakeFamiliesCommand();
std::unique_ptr<Command> MakeGetCommand();
std::unique_ptr<Command> MakePrewarmCommand();
std::unique_ptr<Command> MakeRunCommand();
std::unique_ptr<Command> MakeCompileCommand();
std::unique_ptr<Command> MakeExplainCommand();
std::unique_ptr<Command> MakeStatsCommand();
std::unique_ptr<Command> MakeLsCommand();
std::unique_ptr<Command> MakePinCommand();
std::unique_ptr<Command> MakeGcCommand();
std::unique_ptr<Command> MakeVerifyCommand();
std::unique_ptr<Command> MakeExportCommand();
std::unique_ptr<Command> MakeImportCommand();
std::unique_ptr<Command> MakeCalibrateCommand();
std::unique_ptr<Command> MakeProfilesCommand();
std::unique_ptr<Command> MakeDoctorCommand();
std::unique_ptr<Command> MakeStopCommand();

struct CommandEntry {
  const char* group;
  const char* name;
  const char* summary;
  // The command's help and its man page end with this.
  const char* example;
  std::unique_ptr<Command> (*make)();
};

// Shell completion and the man pages find the commands under headings that end in "commands".
inline constexpr const char* kEngineCommands = "Engine commands";
inline constexpr const char* kKernelCommands = "Kernel commands";
inline constexpr const char* kCacheCommands = "Cache commands";
inline constexpr const char* kDaemonCommands = "Daemon commands";
inline constexpr const char* kTuningCommands = "Tuning commands";

// `kiln --help` lists them in this order.
inline constexpr std::array kCommands = {
    CommandEntry{kEngineCommands, "exec", "Run a command with Kiln under its JITs",
                 "kiln exec -- vllm serve Qwen/Qwen3-8B-FP8", MakeExecCommand},
    CommandEntry{kKernelCommands, "families", "List the families of kernels, and their parameters",
                 "kiln families --json", MakeFamiliesCommand},
    CommandEntry{kKernelCommands, "get", "Fetch one kernel's cubin, compiling it if need be",
                 "kiln get --shape 128x4096x7168 --dtype bf16 -o gemm.cubin", MakeGetCommand},
    CommandEntry{kKernelCommands, "explain",
                 "Show which kernel a request gets, or why an nvcc command misses",
                 "kiln explain --shape 128x4096x7168 --all", MakeExplainCommand},
    CommandEntry{kKernelCommands, "run", "Launch kernels on the GPU, check them and time them",
                 "kiln run --shape 1..4096x4096x7168", MakeRunCommand},
    CommandEntry{kKernelCommands, "compile", "Compile kernels of your own",
                 "kiln compile row_sums.cu --kernel 'row_sums<float, 256>' -o row_sums.cubin",
                 MakeCompileCommand},
    CommandEntry{kCacheCommands, "prewarm", "Compile kernels before they are needed",
                 "kiln prewarm --model /models/DeepSeek-V3 --tp 8 --layers vllm",
                 MakePrewarmCommand},
    CommandEntry{kCacheCommands, "ls", "List the stored kernels", "kiln ls --json", MakeLsCommand},
    CommandEntry{kCacheCommands, "pin", "Exempt stored kernels from eviction",
                 "kiln pin --remove --all", MakePinCommand},
    CommandEntry{kCacheCommands, "gc", "Evict stored kernels and return their disk space",
                 "kiln gc --unused-days 30", MakeGcCommand},
    CommandEntry{kCacheCommands, "verify",
                 "Check every stored kernel, and set aside what is damaged", "kiln verify",
                 MakeVerifyCommand},
    CommandEntry{kCacheCommands, "export", "Write the stored kernels to a bundle",
                 "kiln export --pinned kernels.kiln", MakeExportCommand},
    CommandEntry{kCacheCommands, "import", "Add a bundle's kernels to the store",
                 "kiln import --pin kernels.kiln", MakeImportCommand},
    CommandEntry{kDaemonCommands, "doctor", "Check the socket, daemon, toolkit, driver and GPU",
                 "kiln doctor", MakeDoctorCommand},
    CommandEntry{kDaemonCommands, "stats", "Show the daemon's counters", "kiln stats --ready",
                 MakeStatsCommand},
    CommandEntry{kDaemonCommands, "stop", "Stop the daemon, or all of your private ones",
                 "kiln stop", MakeStopCommand},
    CommandEntry{kTuningCommands, "calibrate", "Fit the choice of tiles to this GPU",
                 "kiln calibrate --dtype bf16 --apply", MakeCalibrateCommand},
    CommandEntry{kTuningCommands, "profiles", "List or remove applied calibrations",
                 "kiln profiles --remove 'NVIDIA H200'", MakeProfilesCommand},
};

}  // namespace kiln::tools::cli
