#include "client/shims/toolchain.h"

#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/child.h"
#include "base/file_stamp.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "client/autostart/environment.h"
#include "client/autostart/folder.h"
#include "client/shims/scratch.h"

namespace kiln::nvcc {
namespace {

using autostart::Locate;

// Splits one of nvcc's commands as its shell would.
Words SplitCommand(absl::string_view line) {
  Words words(1);
  bool quoted = false;
  for (const char c : line) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == ' ' && !quoted) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  std::erase(words, "");
  return words;
}

// The caller's own flags and folders are no part of the toolchain, and its language would hide the
// lines that are read here.
absl::StatusOr<std::string> Ask(const Scratch& scratch, Words command) {
  const std::string program = command.front();
  command.insert(command.begin(), {"env", "-uNVCC_PREPEND_FLAGS", "-uNVCC_APPEND_FLAGS", "-uCPATH",
                                   "-uCPLUS_INCLUDE_PATH", "LC_ALL=C"});
  KILN_ASSIGN_OR_RETURN(const Ending ending, scratch.Run(command));
  if (WIFSIGNALED(ending.wait_status)) ExitLike(ending.wait_status);
  if (ending.wait_status != 0) return absl::UnimplementedError(program + " fails on a probe");
  return ending.standard_output + ending.standard_error;
}

// This is what `nvcc --dryrun` prints: its variables, and then the preprocessor's command.
struct DryRun {
  std::map<std::string, std::string> variables;
  Words preprocessor;
};

absl::StatusOr<DryRun> AskNvcc(const Scratch& scratch, const std::string& nvcc,
                               const std::string& host_compiler) {
  Words command = {nvcc, "--dryrun", "-E", "-x", "cu", "/dev/null"};
  if (!host_compiler.empty()) command.push_back("-ccbin=" + host_compiler);
  KILN_ASSIGN_OR_RETURN(const std::string text, Ask(scratch, command));
  DryRun run;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::ConsumePrefix(&line, "#$ ")) continue;
    if (line.find('=') < line.find(' ')) {
      const std::pair<std::string, std::string> set = absl::StrSplit(line, absl::MaxSplits('=', 1));
      run.variables[set.first] = set.second;
    } else if (absl::StrContains(line, " -E ")) {
      run.preprocessor = SplitCommand(line);
    }
  }
  if (run.preprocessor.empty()) return absl::UnimplementedError(nvcc + " names no host compiler");
  return run;
}

absl::Status AddHostFolders(const Scratch& scratch, const std::string& host,
                            v1::NvccToolchain& toolchain) {
  KILN_ASSIGN_OR_RETURN(const std::string text,
                        Ask(scratch, {host, "-E", "-v", "-x", "c++", "/dev/null"}));
  bool in_list = false;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::ConsumePrefix(&line, "ignoring nonexistent directory \"")) {
      toolchain.add_watched(std::string(absl::StripSuffix(line, "\"")));
    } else if (in_list && absl::ConsumePrefix(&line, " ")) {
      toolchain.add_host_folders(std::string(line));
    } else {
      in_list = absl::StartsWith(line, "#include <...>");
    }
  }
  if (toolchain.host_folders_size() > 0) return absl::OkStatus();
  return absl::UnimplementedError(host + " does not list its include folders");
}

absl::StatusOr<std::string> DigestOf(const Words& files) {
  Sha256 all;
  for (const std::string& file : files) {
    KILN_ASSIGN_OR_RETURN(const std::string digest, Sha256OfFile(file));
    all.AddField(digest);
  }
  return all.Finish();
}

std::string StampsOf(const v1::NvccToolchain& toolchain) {
  Sha256 stamps;
  for (const std::string& path : toolchain.watched()) {
    const FileStamp stamp = FileStamp::Of(path);
    stamps.AddField(
        absl::StrCat(stamp.inode, " ", stamp.size, " ", stamp.modified_ns, " ", stamp.changed_ns));
  }
  return stamps.Finish();
}

absl::StatusOr<v1::NvccToolchain> Probe(const std::string& nvcc, const std::string& host_compiler) {
  KILN_ASSIGN_OR_RETURN(const Scratch scratch, Scratch::Create());
  KILN_ASSIGN_OR_RETURN(DryRun run, AskNvcc(scratch, nvcc, host_compiler));
  v1::NvccToolchain toolchain;
  for (auto word = run.preprocessor.begin(); word + 1 < run.preprocessor.end(); ++word) {
    if (word->starts_with("-I")) toolchain.add_include_folders(word->substr(2));
    if (*word == "-isystem") toolchain.add_system_folders(word[1]);
  }

  // nvcc finds its tools on a PATH of its own, where another may yet come before each.
  const auto locate = [&](const std::string& program) {
    if (absl::StrContains(program, '/')) return program;
    for (const absl::string_view folder : absl::StrSplit(run.variables["PATH"], ':')) {
      std::string path = absl::StrCat(folder, "/", program);
      if (folder.empty()) continue;
      if (access(path.c_str(), X_OK) == 0) return path;
      toolchain.add_watched(path);
    }
    return Locate(program);
  };
  const std::string here = run.variables["_HERE_"];
  Words device_tools = {here + "/nvcc", here + "/nvcc.profile",
                        run.variables["NVVMIR_LIBRARY_DIR"] + "/libdevice.10.bc"};
  for (const char* tool : {"cicc", "ptxas", "cudafe++", "fatbinary"}) {
    device_tools.push_back(locate(tool));
  }
  // Some distributions put a script in front of it.
  if (Locate(nvcc) != Locate(device_tools.front())) device_tools.push_back(Locate(nvcc));

  const std::string host = locate(run.preprocessor.front());
  KILN_RETURN_IF_ERROR(AddHostFolders(scratch, host, toolchain));
  Words host_tools = {host};
  for (const std::string name : {"cc1plus", "as"}) {
    KILN_ASSIGN_OR_RETURN(std::string tool, Ask(scratch, {host, "-print-prog-name=" + name}));
    tool = locate(std::string(absl::StripAsciiWhitespace(tool)));
    // Clang has neither.
    if (absl::StrContains(tool, '/')) host_tools.push_back(tool);
  }

  toolchain.mutable_watched()->Add(device_tools.begin(), device_tools.end());
  toolchain.mutable_watched()->Add(host_tools.begin(), host_tools.end());
  toolchain.set_stamps(StampsOf(toolchain));
  KILN_ASSIGN_OR_RETURN(*toolchain.mutable_device_tools(), DigestOf(device_tools));
  KILN_ASSIGN_OR_RETURN(*toolchain.mutable_host_tools(), DigestOf(host_tools));
  return toolchain;
}

// The name covers what leads nvcc to its host compiler. The first on PATH may only hand on to the
// next, as ccache's does.
std::filesystem::path MemoPath(const std::string& nvcc, const std::string& host_compiler) {
  const std::filesystem::path folder = autostart::FindUserFolder().path;
  if (folder.empty()) return {};
  Sha256 name;
  name.AddField(Locate(nvcc)).AddField(nvcc).AddField(host_compiler);
  const std::string host = host_compiler.empty() ? "gcc" : host_compiler;
  name.AddField(Locate(host)).AddField(Locate("as"));
  for (const absl::string_view entry : absl::StrSplit(autostart::Variable("PATH"), ':')) {
    const std::string path = absl::StrCat(entry, "/", host);
    if (access(path.c_str(), X_OK) == 0) name.AddField(path);
  }
  return folder / "toolchains" / name.Finish();
}

}  // namespace

bool IsCurrent(const v1::NvccToolchain& toolchain) {
  return toolchain.stamps() == StampsOf(toolchain);
}

absl::StatusOr<v1::NvccToolchain> IdentifyToolchain(const std::string& nvcc,
                                                    const std::string& host_compiler) {
  // A memo is a line with the digest of the rest.
  const std::filesystem::path path = MemoPath(nvcc, host_compiler);
  const std::pair<std::string, std::string> memo =
      absl::StrSplit(ReadFile(path).value_or(""), absl::MaxSplits('\n', 1));
  v1::NvccToolchain toolchain;
  if (memo.first == Sha256Hex(memo.second) && toolchain.ParseFromString(memo.second) &&
      IsCurrent(toolchain)) {
    return toolchain;
  }
  KILN_ASSIGN_OR_RETURN(toolchain, Probe(nvcc, host_compiler));
  const auto settled = [](const std::string& file) { return FileStamp::Of(file).Settled(); };
  if (!path.empty() && std::ranges::all_of(toolchain.watched(), settled)) {
    const std::string bytes = toolchain.SerializeAsString();
    ReplaceFile(path, Sha256Hex(bytes) + "\n" + bytes).IgnoreError();  // A loss costs only time.
  }
  return toolchain;
}

}  // namespace kiln::nvcc
