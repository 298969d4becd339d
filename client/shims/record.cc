#include "client/shims/record.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <map>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/file_stamp.h"
#include "base/files.h"
#include "base/status_macros.h"

namespace kiln::nvcc {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxRecordedSourceBytes = size_t{4} << 20;
// A folder from which a compile reads more than this holds a library, and not what a JIT wrote.
constexpr int64_t kMaxGeneratedBytes = 256 << 10;
constexpr std::string_view kPackagesEnd = "-packages/";

std::string RealPath(const std::string& path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(path.empty() ? "." : path, error), error);
}

bool Exists(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool IsInPackage(const std::string& path) { return path.find(kPackagesEnd) != std::string::npos; }

void AddGeneratedFiles(const Folders& folders, const Inputs& inputs, v1::NvccRecord& record) {
  std::map<uint32_t, std::vector<Place>> read;
  for (const v1::NvccInput& input : inputs) {
    if (input.state() != v1::NvccInput::READ) continue;
    read[input.folder()].push_back({input.folder(), input.name()});
  }
  for (const auto& [position, places] : read) {
    const v1::NvccRecord::Folder& folder = record.folders(static_cast<int>(position));
    const bool is_toolchains = position >= folders.first_searched && folder.option().empty();
    if (is_toolchains || position == Folders::kRoot || IsInPackage(folder.path()) ||
        folder.path().starts_with(record.toolkit() + "/")) {
      continue;
    }
    int64_t bytes = 0;
    for (const Place& place : places) bytes += FileStamp::Of(folders.PathOf(place)).size;
    if (bytes > kMaxGeneratedBytes) continue;
    for (const Place& place : places) {
      v1::NvccRecord::File& file = *record.add_generated();
      file.set_folder(position);
      file.set_name(place.name);
      file.set_content(ReadFile(folders.PathOf(place)).value_or(""));
    }
  }
}

// Returns where this image has what was at `path`.
std::string Relocate(const std::string& path, const v1::NvccRecord& record,
                     const Installation& installation) {
  if (const size_t end = path.rfind(kPackagesEnd); end != std::string::npos) {
    for (const fs::path packages : installation.package_folders) {
      const fs::path moved = packages / path.substr(end + kPackagesEnd.size());
      if (Exists(moved)) return moved;
    }
  }
  if (path.starts_with(record.toolkit() + "/")) {
    const std::string moved = installation.toolkit + path.substr(record.toolkit().size());
    if (Exists(moved)) return moved;
  }
  return path;
}

// A folder that still has its files is used as it is. Any other is laid out under `stage` at its
// old path, so that includes through ".." still meet.
absl::StatusOr<Folders> StageFiles(const v1::NvccRecord& record, const Installation& installation,
                                   const fs::path& stage) {
  Folders folders;
  for (const v1::NvccRecord::Folder& folder : record.folders()) {
    folders.all.push_back({Relocate(folder.path(), record, installation), folder.option()});
  }
  const auto staged = [&](const fs::path& path) {
    return stage / ("/" / path).lexically_normal().relative_path();
  };
  std::vector<bool> lacks_files(folders.all.size());
  for (const v1::NvccRecord::File& file : record.generated()) {
    if (file.folder() >= folders.all.size()) return absl::DataLossError("the record is damaged");
    const std::string path = folders.PathOf({file.folder(), file.name()});
    if (!Exists(path)) lacks_files[file.folder()] = true;
    KILN_RETURN_IF_ERROR(ReplaceFile(staged(path), file.content()));
  }
  const std::string source_path = folders.PathOf({Folders::kSources, record.source_name()});
  for (size_t i = Folders::kWorking; i < folders.all.size(); ++i) {
    if (lacks_files[i]) folders.all[i].path = staged(folders.all[i].path);
  }
  const std::string source = folders.Unmark(record.source());
  const bool is_installed = IsInPackage(source_path) && Exists(source_path);
  if (!is_installed &&
      (lacks_files[Folders::kSources] || ReadFile(source_path).value_or("") != source)) {
    KILN_RETURN_IF_ERROR(ReplaceFile(staged(source_path), source));
    folders.all[Folders::kSources].path = staged(folders.all[Folders::kSources].path);
  }
  return folders;
}

}  // namespace

std::string MakeRecord(const Compilation& compilation, const Inputs& inputs,
                       const std::string& refusal) {
  if (compilation.source.size() > kMaxRecordedSourceBytes) return "";
  const Arguments& arguments = compilation.arguments;
  v1::NvccRecord record;
  record.add_options("--" + arguments.product);
  for (const std::string& option : arguments.options) record.add_options(option);
  for (const std::string& header : compilation.pre_includes) {
    record.add_options("--pre-include=" + header);
  }
  for (const std::string& variable : compilation.variables) record.add_variables(variable);
  record.add_variables("NVCC_CCBIN=" + arguments.host_compiler);
  record.set_toolkit(RealPath(fs::path(compilation.nvcc).parent_path().parent_path()));
  for (const Folder& folder : compilation.folders.all) {
    v1::NvccRecord::Folder& kept = *record.add_folders();
    kept.set_path(RealPath(folder.path));
    kept.set_option(folder.origin);
  }
  record.set_source_name(compilation.SourceName());
  record.set_source(compilation.source);
  AddGeneratedFiles(compilation.folders, inputs, record);
  for (const std::string& part : compilation.ToCommand().key_parts) record.add_key_parts(part);
  record.set_refusal(refusal);
  record.set_built_unix_microseconds(std::chrono::system_clock::now().time_since_epoch() /
                                     std::chrono::microseconds(1));
  return record.SerializeAsString();
}

absl::StatusOr<Replay> Stage(const v1::NvccRecord& record, const Installation& installation,
                             const Scratch& scratch) {
  if (record.folders_size() <= static_cast<int>(Folders::kRoot)) {
    return absl::DataLossError("the record is damaged");
  }
  KILN_ASSIGN_OR_RETURN(const Folders folders, StageFiles(record, installation, scratch / "stage"));
  Replay replay = {.arguments = {folders.PathOf({Folders::kSources, record.source_name()}), "-o",
                                 scratch / "output"}};
  for (const std::string& option : record.options()) {
    replay.arguments.push_back(folders.Unmark(option));
  }
  // The recorded options already hold what the first two did.
  std::map<std::string, Words> variables = {{"NVCC_PREPEND_FLAGS", {}},
                                            {"NVCC_APPEND_FLAGS", {}},
                                            {"NVCC_CCBIN", {}},
                                            {"CPATH", {}},
                                            {"CPLUS_INCLUDE_PATH", {}}};
  for (const char* name : kKeyedVariables) variables[name];
  for (const std::string& variable : record.variables()) {
    std::pair<std::string, std::string> set = absl::StrSplit(variable, absl::MaxSplits('=', 1));
    auto& [name, value] = set;
    if (name == "NVCC_CCBIN" && !Exists(value)) value = fs::path(value).filename();
    if (variables.contains(name) && !value.empty()) variables[name] = {value};
  }
  for (const Folder& folder : folders.all) {
    if (folder.origin.starts_with('-')) {
      replay.arguments.push_back(folder.origin + "=" + folder.path);
    } else if (variables.contains(folder.origin)) {
      variables[folder.origin].push_back(folder.path);
    }
  }
  for (const auto& [name, values] : variables) {
    replay.variables.push_back(values.empty() ? name : name + "=" + absl::StrJoin(values, ":"));
  }
  const std::string& working = folders.all[Folders::kWorking].path;
  replay.working_folder = access(working.c_str(), X_OK) == 0 ? working : scratch / ".";
  // A record runs with no option that the stand-in would not have cached.
  KILN_RETURN_IF_ERROR(Arguments::Parse(replay.arguments).status());
  return replay;
}

}  // namespace kiln::nvcc
