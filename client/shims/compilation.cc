#include "client/shims/compilation.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/directives.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "client/autostart/environment.h"
#include "client/shims/header_uses.h"
#include "client/shims/toolchain.h"

namespace kiln::nvcc {
namespace {

using autostart::Variable;

constexpr size_t kMaxSourceBytes = size_t{64} << 20;
// An object is what FlashInfer builds, from its largest templates. The rest are single kernels.
constexpr int64_t kObjectMemoryBytes = int64_t{4} << 30;
constexpr int64_t kKernelMemoryBytes = int64_t{1} << 30;

// These move the tools, the headers or the outputs in ways that the key does not follow.
constexpr std::array kUnfollowedVariables = {
    "INCLUDES",      "SYSTEM_INCLUDES",     "GCC_EXEC_PREFIX",
    "COMPILER_PATH", "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"};

// SGLang includes its kernels by absolute path, which would put the install's path into the key.
std::string MarkAbsoluteIncludes(const std::string& source, Folders& folders) {
  if (!absl::StrContains(source, "\"/") && !absl::StrContains(source, "</")) return source;
  std::string marked;
  size_t copied = 0;
  for (const Directive& directive : ScanDirectives(source)) {
    const std::optional<HeaderName> header = HeaderNameAt(directive.argument);
    if (directive.name != "include" || !header || !header->name.starts_with('/')) continue;
    const size_t at = source.find(header->name, directive.begin);
    if (at >= directive.end) continue;
    absl::StrAppend(&marked, source.substr(copied, at - copied), folders.AddAndMark(header->name));
    copied = at + header->name.size();
  }
  return marked + source.substr(copied);
}

// FlashInfer's modules have the same sources, each beside its own configuration. Under one key they
// would wait for each other, and the fleet would keep only the last.
void AddOwnHeaders(Compilation& compilation) {
  const absl::StatusOr<HeaderUses> uses = HeaderUses::In(compilation.source);
  if (!uses.ok()) return;
  for (const HeaderName& header : uses->included) {
    if (!header.quoted || Folders::ReadMark(header.name)) continue;
    const std::string path = compilation.folders.PathOf({Folders::kSources, header.name});
    if (std::error_code absent; std::filesystem::is_regular_file(path, absent)) {
      compilation.own_headers[header.name] = Sha256OfFile(path).value_or("");
    }
  }
}

void AddSearchPath(const Arguments& arguments, const v1::NvccToolchain& toolchain,
                   Folders& folders) {
  const auto add = [&](const auto& paths, const char* origin) {
    for (const std::string& path : paths) folders.all.push_back({path, origin});
  };
  const auto add_variable = [&](const char* name) {
    const std::string list = Variable(name);
    if (!list.empty()) add(Words(absl::StrSplit(list, ':')), name);
  };
  folders.first_searched = folders.all.size();
  add(arguments.include_folders, "-I");
  add(toolchain.include_folders(), "");
  add_variable("CPATH");
  add(arguments.system_folders, "-isystem");
  add(toolchain.system_folders(), "");
  add_variable("CPLUS_INCLUDE_PATH");
  add(toolchain.host_folders(), "");
}

// A compiler drops a folder that it is given twice, so which are the same affects the order.
std::string ShapeOfSearchPath(const Folders& folders) {
  std::map<std::pair<dev_t, ino_t>, uint32_t> positions;
  Words shape;
  for (uint32_t i = folders.first_searched; i < folders.all.size(); ++i) {
    const std::string& origin = folders.all[i].origin;
    shape.push_back(origin.empty() ? "own" : origin);
    struct stat about = {};
    if (stat(folders.PathOf({i, "."}).c_str(), &about) != 0) continue;
    const auto [first, is_new] = positions.emplace(std::pair(about.st_dev, about.st_ino), i);
    if (!is_new) absl::StrAppend(&shape.back(), "=", first->second);
  }
  return absl::StrJoin(shape, " ");
}

bool WantsDebugInformation(const Arguments& arguments) {
  const auto asks = [](const std::string& list) {
    return std::ranges::count(Words(absl::StrSplit(list, absl::ByAnyChar(", \""))), "-g") > 0;
  };
  return std::ranges::count(arguments.options, "--debug") > 0 ||
         std::ranges::count(arguments.options, "--device-debug") > 0 ||
         std::ranges::any_of(arguments.ValuesOf("compiler-options"), asks);
}

}  // namespace

absl::StatusOr<Compilation> Compilation::Prepare(const std::string& nvcc, Arguments arguments) {
  for (const char* name : kUnfollowedVariables) {
    if (!Variable(name).empty()) return absl::UnimplementedError(absl::StrCat(name, " is set"));
  }
  Compilation result = {.nvcc = nvcc, .arguments = std::move(arguments)};
  const Arguments& given = result.arguments;
  for (const char* name : kKeyedVariables) {
    if (!Variable(name).empty()) result.variables.push_back(name + ("=" + Variable(name)));
  }
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadFile(given.source, kMaxSourceBytes));
  if (absl::StrContains(text, '\0')) return absl::UnimplementedError("the source is not text");
  KILN_ASSIGN_OR_RETURN(result.toolchain, IdentifyToolchain(nvcc, given.host_compiler));

  Folders& folders = result.folders;
  folders.all = {{std::filesystem::path(given.source).parent_path()}, {""}, {"/"}};
  result.source = MarkAbsoluteIncludes(text, folders);
  for (const std::string& header : given.pre_includes) {
    result.pre_includes.push_back(header.starts_with('/') ? folders.AddAndMark(header) : header);
  }
  AddOwnHeaders(result);
  AddSearchPath(given, result.toolchain, folders);
  return result;
}

commands::Command Compilation::ToCommand() const {
  commands::Command command = {.tool = "nvcc"};
  const auto add = [&](absl::string_view name, const std::string& value) {
    command.key_parts.push_back(absl::StrCat(name, ": ", value));
  };
  add("format", "1");
  add("product", arguments.product);
  add("source name", SourceName());
  add("source", Sha256Hex(source));
  for (const auto& [name, digest] : own_headers) add("header " + name, digest);
  for (const std::string& option : arguments.options) add("option", option);
  for (const std::string& header : pre_includes) add("pre-include", header);
  for (const std::string& variable : variables) add("variable", variable);
  add("search path", ShapeOfSearchPath(folders));
  add("toolkit", toolchain.device_tools());
  add("host compiler", toolchain.host_tools());
  // A debugger has to find the files, so here another's paths will not do.
  if (WantsDebugInformation(arguments)) {
    std::error_code deleted;
    add("debug path", std::filesystem::current_path(deleted));
    for (const Folder& folder : folders.all) add("debug path", folder.path);
  }

  // nvcc's threads each take one target, and 0 of them means as many as there are cores.
  constexpr int kMaxTargets = 64;
  const int targets = std::clamp<int>(arguments.ValuesOf("generate-code").size(), 1, kMaxTargets);
  command.cores = arguments.threads > 0 ? std::min(arguments.threads, targets) : targets;
  command.memory_bytes =
      command.cores * (arguments.product == "compile" ? kObjectMemoryBytes : kKernelMemoryBytes);
  return command;
}

std::string Compilation::SourceName() const {
  return std::filesystem::path(arguments.source).filename();
}

std::string Compilation::Arch() const {
  std::set<std::string> real;
  std::set<std::string> abstract;
  for (const char* option : {"gpu-architecture", "gpu-code", "generate-code"}) {
    for (const std::string& word : WordsOf(absl::StrJoin(arguments.ValuesOf(option), " "))) {
      if (word.starts_with("sm_")) real.insert(word);
      if (word.starts_with("compute_")) abstract.insert(word);
    }
  }
  return absl::StrJoin(real.empty() ? abstract : real, ",");
}

}  // namespace kiln::nvcc
