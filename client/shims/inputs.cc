#include "client/shims/inputs.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <filesystem>
#include <future>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/file_stamp.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "client/shims/header_uses.h"

namespace kiln::nvcc {
namespace {

namespace fs = std::filesystem;
using FileId = std::pair<dev_t, ino_t>;

// A path that ends with a slash finds only a folder, and any other only a file, as for a compiler.
std::optional<struct stat> Look(const std::string& path) {
  struct stat about = {};
  if (stat(path.c_str(), &about) != 0 || S_ISDIR(about.st_mode) != path.ends_with('/')) {
    return std::nullopt;
  }
  return about;
}

FileId IdOf(const struct stat& about) { return {about.st_dev, about.st_ino}; }

Place Beside(const Place& file, const std::string& name) {
  return {file.folder, file.name.substr(0, file.name.rfind('/') + 1) + name};
}

// Follows the includes of a compile as its compiler did, guided by which files it read.
class Tracer {
 public:
  Tracer(const Compilation& compilation, int64_t start)
      : compilation_(compilation), folders_(compilation.folders), start_(start) {}

  absl::StatusOr<Inputs> Run(const Words& paths) && {
    for (const std::string& path : paths) {
      const std::optional<struct stat> about = Look(path);
      if (!about) return absl::UnimplementedError("the compiler read " + path + ", which is gone");
      unreached_.insert(IdOf(*about));
      looks_read_.emplace(about->st_size, about->st_mtime);
    }
    KILN_RETURN_IF_ERROR(FollowCommand());
    for (const std::string& path : paths) KILN_RETURN_IF_ERROR(FollowIfUnreached(path));
    // Its path here says nothing of which file another install would read in its place.
    for (const std::string& path : paths) {
      if (IsUnreached(path)) return absl::UnimplementedError("no #include leads to " + path);
    }
    return std::move(inputs_);
  }

 private:
  const std::optional<struct stat>& LookAt(const Place& place) {
    const auto [look, is_new] = looks_.try_emplace(folders_.PathOf(place));
    if (is_new) look->second = Look(look->first);
    return look->second;
  }

  // GCC takes a file of the same size and time for a possible copy of one with `#pragma once`, and
  // then may skip it without listing it.
  bool WasRead(const Place& place) {
    const std::optional<struct stat>& about = LookAt(place);
    return about && looks_read_.contains({about->st_size, about->st_mtime});
  }

  bool IsUnreached(const std::string& path) const {
    if (unreached_.empty()) return false;
    const std::optional<struct stat> about = Look(path);
    return about && unreached_.contains(IdOf(*about));
  }

  // A file server's clock may be ahead, so a time well in the future tells of no edit.
  absl::Status CheckUnchanged(const std::string& path) const {
    const int64_t changed = FileStamp::Of(path).changed_ns;
    const auto soon = std::chrono::system_clock::now().time_since_epoch() + std::chrono::seconds(2);
    if (changed <= start_ || std::chrono::nanoseconds(changed) > soon) return absl::OkStatus();
    return absl::AbortedError(path + " changed during the compile");
  }

  // One missing folder stands for every name under it, which spares a hit most of its looks.
  Place ShortestMissing(const Place& place) {
    for (size_t end = 0; (end = place.name.find('/', end)) != std::string::npos;) {
      Place folder = {place.folder, place.name.substr(0, ++end)};
      if (!LookAt(folder)) return folder;
    }
    return LookAt(place) ? Place() : place;
  }

  v1::NvccInput* AddInput(const Place& place, v1::NvccInput::State state) {
    if (!noted_.insert(place).second) return nullptr;
    v1::NvccInput* input = inputs_.Add();
    input->set_folder(place.folder);
    input->set_name(place.name);
    input->set_state(state);
    return input;
  }

  absl::Status Note(const Place& place) {
    if (const Place missing = ShortestMissing(place); !missing.name.empty()) {
      AddInput(missing, v1::NvccInput::ABSENT);
      return absl::OkStatus();
    }
    v1::NvccInput* input = AddInput(place, v1::NvccInput::PRESENT);
    if (input == nullptr) return absl::OkStatus();
    const struct stat about = *LookAt(place);
    const std::string path = folders_.PathOf(place);
    if (!S_ISREG(about.st_mode)) return absl::UnimplementedError(path + " is not a regular file");
    KILN_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
    KILN_RETURN_IF_ERROR(CheckUnchanged(path));
    input->set_sha256(Sha256Hex(text));
    if (unreached_.erase(IdOf(about)) > 0) input->set_state(v1::NvccInput::READ);
    // Through "..", the same file has no end of names.
    const std::optional<struct stat>& folder = LookAt(Beside(place, "./"));
    if (!WasRead(place) || !folder || !scanned_.emplace(IdOf(*folder), IdOf(about)).second) {
      return absl::OkStatus();
    }
    return Scan(place, text);
  }

  absl::Status Scan(const Place& file, absl::string_view text) {
    absl::StatusOr<HeaderUses> uses = HeaderUses::In(text);
    if (!uses.ok()) {
      return absl::UnimplementedError(absl::StrCat(file.name, ": ", uses.status().message()));
    }
    if (!uses->included_words.empty()) macro_includers_.push_back(file);
    for (const std::string& word : uses->included_words) macro_uses_.emplace(word, file, false);
    for (const std::string& word : uses->probed_words) macro_uses_.emplace(word, file, true);
    header_macros_.merge(uses->header_macros);
    unfollowed_.emplace_back(file, *std::move(uses));
    return absl::OkStatus();
  }

  std::vector<Place> Candidates(const HeaderName& header, const Place& asker) {
    if (const auto marked = Folders::ReadMark(header.name)) {
      return marked->folder < folders_.all.size() ? std::vector{*marked} : std::vector<Place>();
    }
    if (header.name.starts_with('/')) return {{Folders::kRoot, header.name.substr(1)}};
    std::vector<Place> candidates;
    if (header.quoted) {
      candidates.push_back(Beside(asker, header.name));
      if (LookAt(candidates.back())) return candidates;
    }
    for (uint32_t i = folders_.first_searched; i < folders_.all.size(); ++i) {
      candidates.push_back({i, header.name});
    }
    return candidates;
  }

  // A link to an earlier candidate shows nothing more, and another install may not have it. But of
  // a folder that is listed twice, the compiler may have kept only the later place.
  bool EndsSearch(const std::vector<Place>& candidates) {
    const Place& last = candidates.back();
    if (!WasRead(last)) return false;
    const auto is_same = [this](const Place& one, const Place& other) {
      return LookAt(one) && LookAt(other) && IdOf(*LookAt(one)) == IdOf(*LookAt(other));
    };
    bool is_link = false;
    for (auto earlier = candidates.begin(); earlier + 1 != candidates.end(); ++earlier) {
      if (!is_same(*earlier, last)) continue;
      if (is_same({earlier->folder, "./"}, {last.folder, "./"})) return true;
      is_link = true;
    }
    return !is_link;
  }

  // The search goes as far as the last file that was read, since #include_next passes the first. An
  // include that led to no such file was not in force.
  absl::Status Follow(const HeaderName& header, const Place& asker, bool probe = false) {
    const Place origin = header.quoted ? Beside(asker, header.name) : Place{~0U, header.name};
    if (header.name.ends_with('/') || !followed_.emplace(origin, probe).second) {
      return absl::OkStatus();
    }
    std::vector<Place> candidates = Candidates(header, asker);
    while (!probe && !candidates.empty() && !EndsSearch(candidates)) candidates.pop_back();
    for (const Place& candidate : candidates) KILN_RETURN_IF_ERROR(Note(candidate));
    return absl::OkStatus();
  }

  absl::Status FollowMacros() {
    for (const auto& [word, asker, probe] : macro_uses_) {
      const auto [first, last] = header_macros_.equal_range(word);
      for (auto macro = first; macro != last; ++macro) {
        KILN_RETURN_IF_ERROR(Follow(macro->second, asker, probe));
      }
    }
    return absl::OkStatus();
  }

  absl::Status FollowScanned() {
    for (; !unfollowed_.empty(); unfollowed_.pop_front()) {
      const auto& [file, uses] = unfollowed_.front();
      for (const HeaderName& header : uses.included) KILN_RETURN_IF_ERROR(Follow(header, file));
      for (const HeaderName& header : uses.probed) KILN_RETURN_IF_ERROR(Follow(header, file, true));
      // Any file may define the macro, so these go last.
      if (unfollowed_.size() == 1) KILN_RETURN_IF_ERROR(FollowMacros());
    }
    return absl::OkStatus();
  }

  // The options come to the same as a file of directives in the working folder.
  absl::Status FollowCommand() {
    std::string options = "#include <stdc-predef.h>\n#include \"cuda_runtime.h\"\n";
    for (const std::string& header : compilation_.pre_includes) {
      absl::StrAppend(&options, "#include \"", header, "\"\n");
    }
    for (const std::string& macro : compilation_.arguments.ValuesOf("define-macro")) {
      absl::StrAppend(&options, "#define ", absl::StrReplaceAll(macro, {{"=", " "}, {"\\", ""}}),
                      "\n");
    }
    // These too may define a macro as the time.
    for (const std::string& list : compilation_.arguments.ValuesOf("compiler-options")) {
      absl::StrAppend(&options, list, "\n");
    }
    KILN_RETURN_IF_ERROR(Scan({Folders::kWorking, "the command line"}, options));

    const std::string& path = compilation_.arguments.source;
    KILN_ASSIGN_OR_RETURN(const std::string source, ReadFile(path));
    KILN_RETURN_IF_ERROR(CheckUnchanged(path));
    // The key was taken before the wait for a lease, which may have been long.
    if (source != folders_.Unmark(compilation_.source)) {
      return absl::AbortedError(path + " changed before the compile");
    }
    const Place file = {Folders::kSources, compilation_.SourceName()};
    if (const std::optional<struct stat>& about = LookAt(file)) unreached_.erase(IdOf(*about));
    KILN_RETURN_IF_ERROR(Scan(file, compilation_.source));
    return FollowScanned();
  }

  // Returns the names that lead from a folder to a file. Only one that the compiler itself spelled
  // may leave the folder.
  static Words NamesFrom(const std::string& folder, const std::string& path) {
    Words names;
    if (path.starts_with(folder) && path[folder.size()] != '/') {
      names.push_back(path.substr(folder.size()));
    }
    std::error_code error;
    const fs::path from = fs::absolute(folder + ".", error);
    const fs::path to = fs::absolute(path, error);
    for (const fs::path& name : {to.lexically_normal().lexically_relative(from.lexically_normal()),
                                 fs::relative(to, from, error)}) {
      if (!name.empty() && *name.begin() != "..") names.push_back(name);
    }
    return names;
  }

  // Macros built this file's name, so it gets each under which an includer could have found it.
  absl::Status FollowIfUnreached(const std::string& path) {
    if (!IsUnreached(path)) return absl::OkStatus();
    const std::vector<Place> includers = macro_includers_;
    std::set<Place> bases;
    for (const Place& includer : includers) bases.insert(Beside(includer, ""));
    for (uint32_t i = folders_.first_searched; i < folders_.all.size(); ++i) bases.insert({i, ""});
    for (const Place& base : bases) {
      for (const std::string& name : NamesFrom(folders_.PathOf(base), path)) {
        KILN_RETURN_IF_ERROR(Follow({name, /*quoted=*/false}, {}));
        for (const Place& includer : includers) {
          KILN_RETURN_IF_ERROR(Follow({name, /*quoted=*/true}, includer));
        }
      }
    }
    return FollowScanned();
  }

  const Compilation& compilation_;
  const Folders& folders_;
  const int64_t start_;
  Inputs inputs_;
  // These were read, and are not yet among the inputs.
  std::set<FileId> unreached_;
  // Each is the size and the modification time of a file that was read.
  std::set<std::pair<off_t, time_t>> looks_read_;
  std::unordered_map<std::string, std::optional<struct stat>> looks_;
  std::set<Place> noted_;
  std::set<std::pair<Place, bool>> followed_;
  // Each is a folder and a file in it.
  std::set<std::pair<FileId, FileId>> scanned_;
  std::deque<std::pair<Place, HeaderUses>> unfollowed_;
  std::vector<Place> macro_includers_;
  // Each is a word that may be a macro, the file that uses it, and whether that only probes.
  std::set<std::tuple<std::string, Place, bool>> macro_uses_;
  std::multimap<std::string, HeaderName> header_macros_;
};

absl::Status CheckInput(const v1::NvccInput& input, const Folders& folders) {
  if (input.folder() >= folders.all.size()) return absl::DataLossError("it names no folder");
  const std::string path = folders.PathOf({input.folder(), input.name()});
  const std::optional<struct stat> about = Look(path);
  if (input.state() == v1::NvccInput::ABSENT) {
    return about ? absl::FailedPreconditionError(path + " is new") : absl::OkStatus();
  }
  if (!about || !S_ISREG(about->st_mode)) return absl::FailedPreconditionError(path + " is gone");
  KILN_ASSIGN_OR_RETURN(const std::string digest, Sha256OfFile(path));
  if (digest != input.sha256()) return absl::FailedPreconditionError(path + " has changed");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Inputs> TraceInputs(const Compilation& compilation, const Words& paths,
                                   int64_t start) {
  return Tracer(compilation, start).Run(paths);
}

absl::Status CheckInputs(const Inputs& inputs, const Folders& folders) {
  // Reading the headers is most of a hit's time, so a few threads each take a slice.
  constexpr int kSlices = 4;
  const auto check_slice = [&](int slice) {
    const int end = inputs.size() * (slice + 1) / kSlices;
    for (int i = inputs.size() * slice / kSlices; i < end; ++i) {
      KILN_RETURN_IF_ERROR(CheckInput(inputs[i], folders));
    }
    return absl::OkStatus();
  };
  std::array<std::future<absl::Status>, kSlices> checks;
  for (int slice = 0; slice < kSlices; ++slice) checks[slice] = std::async(check_slice, slice);
  absl::Status first;
  for (std::future<absl::Status>& check : checks) first.Update(check.get());
  return first;
}

}  // namespace kiln::nvcc
