#include "cache/history.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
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
          row.Int(5),   row.Int(6),   row.Int(7),   row.Int(8)};
}

}  // namespace

void History::Record(Entry entry) {
  const std::string digest = RequestDigest(entry);
  entry.last_us = absl::ToUnixMicros(absl::Now());
  std::unique_lock lock(mutex_);
  if (const auto known = unwritten_.find(digest); known != unwritten_.end()) {
    Entry& merged = known->second;
    merged.first_m = std::min(merged.first_m, entry.first_m);
    merged.last_m = std::max(merged.last_m, entry.last_m);
    merged.requests += entry.requests;
    merged.launch_path_requests += entry.launch_path_requests;
    merged.last_us = entry.last_us;
    return;
  }
  unwritten_bytes_ += sizeof entry + entry.request.size();
  unwritten_.emplace(digest, std::move(entry));
  if (unwritten_bytes_ <= kMaxUnwrittenBytes) return;
  lock.unlock();
  Flush();
}

void History::Flush() {
  std::map<std::string, Entry> batch;
  {
    const std::lock_guard lock(mutex_);
    batch.swap(unwritten_);
    unwritten_bytes_ = 0;
  }
  if (batch.empty()) return;
  const auto write = [&](sql::Connection& sql) {
    bool grew = false;
    for (const auto& [digest, entry] : batch) {
      KILN_ASSIGN_OR_RETURN(
          const int64_t requests,
          sql.Int(R"sql(
          INSERT INTO history VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
          ON CONFLICT (digest) DO UPDATE SET
            first_m = min(first_m, ?4), last_m = max(last_m, ?5), requests = requests + ?6,
            launch_path_requests = launch_path_requests + ?7, last_us = ?8
          RETURNING requests)sql",
                  {digest, entry.kind, entry.label, entry.first_m, entry.last_m, entry.requests,
                   entry.launch_path_requests, entry.last_us, sql::Blob{entry.request}}));
      grew |= requests == entry.requests;
    }
    if (!grew) return absl::OkStatus();
    return sql.Run(R"sql(
        DELETE FROM history WHERE id IN (
          SELECT id FROM (
            SELECT id, count(*) OVER newer AS entries, sum(length(request)) OVER newer AS bytes
            FROM history WINDOW newer AS (ORDER BY last_us DESC, id DESC))
          WHERE entries > ? OR bytes > ?))sql",
                   {limits_.entries, limits_.bytes});
  };
  database_.Transact(write).IgnoreError();  // Costs only a later prewarm.
}

absl::StatusOr<std::vector<History::Entry>> History::List(const std::string& open_kind) {
  Flush();
  std::vector<Entry> entries;
  KILN_RETURN_IF_ERROR(database_.Use([&](sql::Connection& sql) {
    return sql.ForEach(R"sql(
        SELECT kind, iif(kind = ?, request, ''), label, first_m, last_m, launch_path_requests,
               requests, last_us, id
        FROM history ORDER BY last_us DESC, id DESC)sql",
                       {open_kind},
                       [&](const sql::Row& row) { entries.push_back(ReadHistoryEntry(row)); });
  }));
  return entries;
}

absl::StatusOr<History::Entry> History::Find(int64_t id) {
  std::optional<Entry> found;
  KILN_RETURN_IF_ERROR(database_.Use([&](sql::Connection& sql) {
    return sql.ForEach(R"sql(
        SELECT kind, request, label, first_m, last_m, launch_path_requests, requests, last_us, id,
               digest
        FROM history WHERE id = ?)sql",
                       {id}, [&](const sql::Row& row) {
                         Entry entry = ReadHistoryEntry(row);
                         if (RequestDigest(entry) == row.Bytes(9)) found = std::move(entry);
                       });
  }));
  if (!found) return absl::NotFoundError(absl::StrCat("the history has no entry ", id));
  return *std::move(found);
}

}  // namespace kiln::cache
