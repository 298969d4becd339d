#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

struct sqlite3;
struct sqlite3_stmt;

// This is a thin layer over SQLite. Values reach SQL only as bound parameters. A damaged file gives
// DataLoss, a full disk ResourceExhausted, and SQLite's catch-all error Unknown.
namespace kiln::cache::sql {

struct Blob {
  absl::string_view bytes;
};
using Value = std::variant<int64_t, absl::string_view, Blob>;
using Values = std::initializer_list<Value>;

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
  int64_t Int(int column) const;
  // Reads a text or a blob.
  std::string Bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// It is not thread-safe. Each `statement` is a string literal, prepared once and found by its
// address.
class Connection {
 public:
  // An empty `vfs` is SQLite's default.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(const std::string& path,
                                                          const std::string& vfs);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Runs several statements without parameters.
  absl::Status RunScript(const char* script);
  absl::Status Run(const char* statement, Values values = {});
  // Returns the first column of the last row, or 0 if there is none.
  absl::StatusOr<int64_t> Int(const char* statement, Values values = {});
  absl::Status ForEach(const char* statement, Values values,
                       absl::FunctionRef<void(const Row&)> visit);
  // Commits what `work` did, or if it fails, none of it.
  absl::Status Transact(absl::FunctionRef<absl::Status()> work);

 private:
  explicit Connection(sqlite3* handle) : handle_(handle) {}
  absl::Status ToStatus(int code) const;

  sqlite3* handle_;
  std::unordered_map<const char*, sqlite3_stmt*> prepared_;
};

}  // namespace kiln::cache::sql
