#include "daemon/frontends/sources/libraries.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/quote.h"
#include "base/sha256.h"
#include "base/status_macros.h"
#include "daemon/compiler/file_digests.h"

namespace kiln::sources {
namespace {

constexpr size_t kMaxTreeEntries = 200'000;

// These are the files under a directory, by relative name.
using Listing = std::vector<std::pair<std::string, FileStamp>>;

class Lister {
 public:
  // Lists in the file system's order, which is stable while nothing changes.
  static absl::StatusOr<Listing> List(const std::string& root) {
    Lister lister;
    if (!lister.Enter(AT_FDCWD, root.c_str(), "")) {
      return absl::FailedPreconditionError(
          ErrnoError("cannot list the headers in " + root).message());
    }
    if (lister.entries_ <= kMaxTreeEntries) return std::move(lister.files_);
    return absl::FailedPreconditionError(
        absl::StrCat(root, " holds more than ", kMaxTreeEntries, " files"));
  }

 private:
  // Follows links, as a compiler would, but not round a loop.
  bool Enter(int parent, const char* name, const std::string& prefix) {
    const int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const std::unique_ptr<DIR, int (*)(DIR*)> directory(fd < 0 ? nullptr : fdopendir(fd), closedir);
    struct stat status {};
    if (directory == nullptr || fstat(fd, &status) != 0) return false;
    const std::pair identity(status.st_dev, status.st_ino);
    if (std::ranges::count(ancestors_, identity) > 0) return true;
    ancestors_.push_back(identity);
    while (const dirent* entry = readdir(directory.get())) {
      const absl::string_view child = entry->d_name;
      if (child == "." || child == ".." || child == ".git") continue;
      if (++entries_ > kMaxTreeEntries) break;
      if (fstatat(fd, entry->d_name, &status, 0) != 0) continue;
      if (S_ISREG(status.st_mode)) files_.emplace_back(absl::StrCat(prefix, child), status);
      if (S_ISDIR(status.st_mode)) Enter(fd, entry->d_name, absl::StrCat(prefix, child, "/"));
    }
    ancestors_.pop_back();
    return true;
  }

  Listing files_;
  size_t entries_ = 0;
  std::vector<std::pair<dev_t, ino_t>> ancestors_;
};

struct TreeState {
  std::string directory;
  Listing listing;
  std::string digest;
  bool settled = false;  // No file can change and keep its stamp.
};

}  // namespace

class Libraries::Root : public std::enable_shared_from_this<Root> {
 public:
  explicit Root(std::string path) : path_(std::move(path)) {}

  absl::StatusOr<std::shared_ptr<const TreeState>> Current() {
    // It is resolved each time, since an upgrade may retarget a link.
    std::error_code reported_by_list;
    const std::string directory = std::filesystem::weakly_canonical(path_, reported_by_list);
    KILN_ASSIGN_OR_RETURN(Listing listing, Lister::List(directory.empty() ? path_ : directory));
    const std::lock_guard lock(mutex_);
    if (!last_ || !last_->settled || last_->directory != directory || last_->listing != listing) {
      TreeState state{directory, std::move(listing)};
      state.settled = std::ranges::all_of(state.listing,
                                          [](const auto& file) { return file.second.Settled(); });
      state.digest = Digest(directory, state.listing);
      last_ = std::make_shared<TreeState>(std::move(state));
    }
    return last_;
  }

  absl::StatusOr<compiler::HeaderTree> Snapshot() {
    KILN_ASSIGN_OR_RETURN(const auto then, Current());
    const auto check_unchanged = [root = shared_from_this(), then] {
      KILN_ASSIGN_OR_RETURN(const auto now, root->Current());
      // Stamps also catch an edit that was undone while the compiler read it.
      if (now == then || (now->digest == then->digest && now->listing == then->listing)) {
        return absl::OkStatus();
      }
      return absl::AbortedError("the headers in " + then->directory +
                                " changed during the compile");
    };
    return compiler::HeaderTree{then->directory, then->digest, check_unchanged};
  }

 private:
  std::string Digest(const std::string& directory, Listing files) {
    std::sort(files.begin(), files.end(),
              [](const auto& a, const auto& b) { return a.first < b.first; });
    Sha256 hash;
    for (const auto& [name, stamp] : files) {
      // What the daemon cannot read, its compilers cannot either.
      hash.AddField(name).AddField(
          digests_.Digest(absl::StrCat(directory, "/", name), stamp).value_or(""));
    }
    return hash.Finish();
  }

  const std::string path_;
  compiler::FileDigests digests_;
  std::mutex mutex_;  // Guards last_.
  std::shared_ptr<const TreeState> last_;
};

Libraries::Libraries(const std::map<std::string, std::string>& registered) {
  for (const auto& [name, directory] : registered)
    registered_[name] = std::make_shared<Root>(directory);
}

absl::StatusOr<compiler::HeaderTrees> Libraries::Named(
    const std::vector<std::string>& names) const {
  for (const std::string& name : names) {
    if (registered_.contains(name)) continue;
    const auto add_name = [](std::string* out, const auto& library) { *out += library.first; };
    return absl::InvalidArgumentError(
        absl::StrCat("kilnd has no header library ", Quote(name), " (it has ",
                     registered_.empty() ? "none" : absl::StrJoin(registered_, ", ", add_name),
                     "); the operator adds one with --library NAME=DIR"));
  }
  compiler::HeaderTrees trees;
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) continue;
    KILN_ASSIGN_OR_RETURN(trees.emplace_back(), registered_.at(name)->Snapshot());
  }
  return trees;
}

absl::StatusOr<compiler::HeaderTrees> Libraries::At(
    const std::vector<std::string>& directories) const {
  compiler::HeaderTrees trees;
  for (const std::string& directory : directories) {
    std::unique_lock lock(mutex_);
    std::shared_ptr<Root>& root = by_directory_[directory];
    if (root == nullptr) root = std::make_shared<Root>(directory);
    lock.unlock();  // No root is ever replaced or removed.
    KILN_ASSIGN_OR_RETURN(trees.emplace_back(), root->Snapshot());
  }
  return trees;
}

std::vector<std::string> Libraries::Holding(const std::string& header) const {
  std::vector<std::string> names;
  for (const auto& [name, root] : registered_) {
    const absl::StatusOr<std::shared_ptr<const TreeState>> state = root->Current();
    if (state.ok() &&
        std::ranges::count((*state)->listing, header, &Listing::value_type::first) > 0) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace kiln::sources
