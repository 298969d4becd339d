#pragma once

#include <array>
#include <memory>

#include "client/tools/cli/command.h"

namespace kiln::tools::cli {

// Each is defined in the file of its name under commands/.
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
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();
};

// `kiln --help` lists them in this order.
inline constexpr std::array kCommands = {
    CommandEntry{"families", "List the families of kernels, and their parameters",
                 MakeFamiliesCommand},
    CommandEntry{"get", "Fetch one kernel's cubin, compiling it if need be", MakeGetCommand},
    CommandEntry{"prewarm", "Compile kernels before they are needed", MakePrewarmCommand},
    CommandEntry{"run", "Launch kernels on the GPU, check them and time them", MakeRunCommand},
    CommandEntry{"compile", "Compile kernels of your own", MakeCompileCommand},
    CommandEntry{"explain", "Show which kernel a request gets, why, and what was hashed",
                 MakeExplainCommand},
    CommandEntry{"stats", "Show the daemon's counters", MakeStatsCommand},
    CommandEntry{"ls", "List the stored kernels", MakeLsCommand},
    CommandEntry{"pin", "Exempt stored kernels from eviction", MakePinCommand},
    CommandEntry{"gc", "Evict stored kernels and return their disk space", MakeGcCommand},
    CommandEntry{"verify", "Check every stored kernel, and set aside what is damaged",
                 MakeVerifyCommand},
    CommandEntry{"export", "Write the stored kernels to a bundle", MakeExportCommand},
    CommandEntry{"import", "Add a bundle's kernels to the store", MakeImportCommand},
    CommandEntry{"calibrate", "Fit the choice of tiles to this GPU", MakeCalibrateCommand},
    CommandEntry{"profiles", "List or remove applied calibrations", MakeProfilesCommand},
    CommandEntry{"doctor", "Check the socket, daemon, toolkit, driver and GPU", MakeDoctorCommand},
    CommandEntry{"stop", "Stop the daemon, or all of your private ones", MakeStopCommand},
};

}  // namespace kiln::tools::cli
