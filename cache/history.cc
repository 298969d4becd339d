#include "cache/history.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/sha256.h"
#include "base/status_macros.h"

namespace kiln::cache {
namespace {

constexpr size_t kMaxUnwrittenBytes = size_t{8} << 20;

std::string RequestDigest(const History::Entry& entry) {
  return Sha256().AddField(entry.kind).AddField(entry.request).Finish();
}

History::Entry ReadHistoryEntry(const sql::Row& row) {
  return {row.Bytes(0), row.Bytes(1), row.Bytes(2), row.Int(3), row.Int(4),
          row.Int(5),   row.Int(6),   row.Int(7),   row.Int(8), row.Int(9)};
}
constexpr int kDigestColumn = 10;

void Merge(const History::Entry& entry, History::Entry& merged) {
  merged.first_m = std::min(merged.first_m, entry.first_m);
  merged.last_m = std::max(merged.last_m, entry.last_m);
  merged.requests += entry.requests;
  merged.launch_path_requests += entry.launch_path_requests;
  merged.last_us = std::max(merged.last_us, entry.last_us);
}

}  // namespace

void History::Record(Entry entry) {
  std::pair key(RequestDigest(entry), entry.owner);
  entry.last_us = database_.Tick();
  std::unique_lock lock(mutex_);
  if (const auto known = unwritten_.find(key); known != unwritten_.end()) {
    Merge(entry, known->second);
    return;
  }
  unwritten_bytes_ += sizeof entry + entry.request.size();
  unwritten_.emplace(std::move(key), std::move(entry));
  if (unwritten_bytes_ <= kMaxUnwrittenBytes) return;
  lock.unlock();
  Flush();
}

void History::Flush() {
  const std::lock_guard flushing(flush_mutex_);
  decltype(unwritten_) batch;
  {
    const std::lock_guard lock(mutex_);
    batch.swap(unwritten_);
    unwritten_bytes_ = 0;
  }
  if (batch.empty()) return;
  const auto write = [&](sql::Connection& sql) {
    bool grew = false;
    for (const auto& [key, entry] : batch) {
      KILN_ASSIGN_OR_RETURN(const int64_t requests,
                            sql.Int(R"sql(
          INSERT INTO history VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
          ON CONFLICT (digest, owner) DO UPDATE SET
            first_m = min(first_m, ?5), last_m = max(last_m, ?6), requests = requests + ?7,
            launch_path_requests = launch_path_requests + ?8, last_us = ?9
          RETURNING requests)sql",
                                    {key.first, entry.owner, entry.kind, entry.label, entry.first_m,
                                     entry.last_m, entry.requests, entry.launch_path_requests,
                                     entry.last_us, sql::Blob{entry.request}}));
      grew |= requests == entry.requests;
    }
    return grew ? Trim(sql) : absl::OkStatus();
  };
  database_.Transact(write).IgnoreError();  // A loss costs only a later prewarm.
}

// An entry's share is the part of a limit that it and its owner's later entries take. Entries are
// kept in the order of their shares until a limit is reached.
absl::Status History::Trim(sql::Connection& sql) const {
  return sql.Run(R"sql(
      WITH overfull AS (
        SELECT kind FROM history GROUP BY kind
        HAVING count(*) > ?1 OR total(length(request)) > ?2),
      shares AS (
        SELECT id, kind, last_us, length(request) AS size,
               max(1.0 * count(*) OVER later / ?1, total(length(request)) OVER later / ?2) AS share
        FROM history WHERE kind IN (SELECT kind FROM overfull)
        WINDOW later AS (PARTITION BY kind, owner ORDER BY last_us DESC, id DESC)),
      taken AS (
        SELECT id, count(*) OVER kept AS entries, total(size) OVER kept AS bytes
        FROM shares WINDOW kept AS (PARTITION BY kind ORDER BY share, last_us DESC, id DESC))
      DELETE FROM history WHERE id IN (SELECT id FROM taken WHERE entries > ?1 OR bytes > ?2))sql",
                 {limits_.entries, limits_.bytes});
}

absl::StatusOr<std::vector<History::Entry>> History::List(const std::string& open_kind,
                                                          const Viewer& viewer) {
  Flush();
  std::vector<Entry> entries;
  std::unordered_map<std::string, size_t> positions;  // The keys are digests.
  const auto add = [&](const sql::Row& row) {
    Entry entry = ReadHistoryEntry(row);
    if (entry.kind != open_kind && !viewer.MaySee(entry.owner)) return;
    const auto [position, is_new] = positions.emplace(row.Bytes(kDigestColumn), entries.size());
    is_new ? entries.push_back(std::move(entry)) : Merge(entry, entries[position->second]);
  };
  KILN_RETURN_IF_ERROR(database_.ForEach(R"sql(
        SELECT kind, iif(kind = ?, request, ''), label, first_m, last_m, launch_path_requests,
               owner, requests, last_us, id, digest
        FROM history ORDER BY last_us DESC, id DESC)sql",
                                         {open_kind}, add));
  return entries;
}

absl::StatusOr<History::Entry> History::Find(int64_t id, const std::string& open_kind,
                                             const Viewer& viewer) {
  std::optional<Entry> found;
  const auto add = [&](const sql::Row& row) {
    Entry entry = ReadHistoryEntry(row);
    if (entry.kind != open_kind && !viewer.MaySee(entry.owner)) return;
    if (found) {
      Merge(entry, *found);
    } else if (RequestDigest(entry) == row.Bytes(kDigestColumn)) {
      found = std::move(entry);
    }
  };
  KILN_RETURN_IF_ERROR(database_.ForEach(R"sql(
        SELECT kind, request, label, first_m, last_m, launch_path_requests, owner, requests,
               last_us, id, digest
        FROM history WHERE digest = (SELECT digest FROM history WHERE id = ?)
        ORDER BY last_us DESC)sql",
                                         {id}, add));
  if (!found) return absl::NotFoundError(absl::StrCat("the history has no entry ", id));
  return *std::move(found);
}

absl::StatusOr<int64_t> History::EraseSources(const std::string& open_kind, int64_t before_us) {
  Flush();
  // One transaction erases only so much, since it must fit on a disk that is nearly full.
  constexpr int64_t kBatchBytes = 1 << 20;
  int64_t erased = 0;
  for (int64_t bytes = kBatchBytes; bytes >= kBatchBytes;) {
    bytes = 0;
    KILN_RETURN_IF_ERROR(database_.Transact([&](sql::Connection& sql) {
      std::vector<int64_t> ids;
      KILN_RETURN_IF_ERROR(
          sql.ForEach("SELECT id, length(request) FROM history WHERE kind != ? AND last_us < ?",
                      {open_kind, before_us}, [&](const sql::Row& row) {
                        if (bytes >= kBatchBytes) return;
                        ids.push_back(row.Int(0));
                        bytes += row.Int(1);
                      }));
      for (const int64_t id : ids) {
        KILN_RETURN_IF_ERROR(sql.Run("DELETE FROM history WHERE id = ?", {id}));
      }
      erased += std::ssize(ids);
      return absl::OkStatus();
    }));
  }
  return erased;
}

}  // namespace kiln::cache
