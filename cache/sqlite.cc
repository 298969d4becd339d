#include "cache/sqlite.h"

#include <sqlite3.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace kiln::cache::sql {
namespace {

// SQLite takes a null pointer for NULL, not for an empty value.
const char* NotNull(absl::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

int Bind(sqlite3_stmt* statement, int index, const Value& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, index, *number);
  }
  if (const auto* text = std::get_if<absl::string_view>(&value)) {
    return sqlite3_bind_text64(statement, index, NotNull(*text), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  const absl::string_view bytes = std::get<Blob>(value).bytes;
  return sqlite3_bind_blob64(statement, index, NotNull(bytes), bytes.size(), SQLITE_STATIC);
}

}  // namespace

int64_t Row::Int(int column) const { return sqlite3_column_int64(statement_, column); }

std::string Row::Bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  if (data == nullptr) return "";
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const std::string& path,
                                                             const std::string& vfs) {
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &handle,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                                   vfs.empty() ? nullptr : vfs.c_str());
  std::unique_ptr<Connection> connection(new Connection(handle));
  KILN_RETURN_IF_ERROR(connection->ToStatus(code));
  return connection;
}

Connection::~Connection() {
  for (const auto& [text, statement] : prepared_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

absl::Status Connection::ToStatus(int code) const {
  if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
  const std::string message = absl::StrCat("SQLite: ", sqlite3_errmsg(handle_));
  switch (code) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return absl::DataLossError(message);
    case SQLITE_ERROR:
      return absl::UnknownError(message);
    case SQLITE_FULL:
      return absl::ResourceExhaustedError(message);
    default:
      return absl::InternalError(message);
  }
}

absl::Status Connection::RunScript(const char* script) {
  return ToStatus(sqlite3_exec(handle_, script, nullptr, nullptr, nullptr));
}

absl::Status Connection::Run(const char* statement, Values values) {
  return ForEach(statement, values, [](const Row&) {});
}

absl::StatusOr<int64_t> Connection::Int(const char* statement, Values values) {
  int64_t result = 0;
  KILN_RETURN_IF_ERROR(ForEach(statement, values, [&](const Row& row) { result = row.Int(0); }));
  return result;
}

absl::Status Connection::ForEach(const char* statement, Values values,
                                 absl::FunctionRef<void(const Row&)> visit) {
  sqlite3_stmt*& prepared = prepared_[statement];
  if (prepared == nullptr) {
    KILN_RETURN_IF_ERROR(ToStatus(
        sqlite3_prepare_v3(handle_, statement, -1, SQLITE_PREPARE_PERSISTENT, &prepared, nullptr)));
  }
  const absl::Cleanup reset = [&prepared] {
    sqlite3_reset(prepared);
    sqlite3_clear_bindings(prepared);
  };
  int index = 0;
  for (const Value& value : values) KILN_RETURN_IF_ERROR(ToStatus(Bind(prepared, ++index, value)));
  int code = sqlite3_step(prepared);
  for (; code == SQLITE_ROW; code = sqlite3_step(prepared)) visit(Row(prepared));
  return ToStatus(code);
}

absl::Status Connection::Transact(absl::FunctionRef<absl::Status()> work) {
  absl::Status status = Run("BEGIN");
  if (status.ok()) status = work();
  if (status.ok()) status = Run("COMMIT");
  if (!status.ok()) Run("ROLLBACK").IgnoreError();  // SQLite may have done so already.
  return status;
}

}  // namespace kiln::cache::sql
