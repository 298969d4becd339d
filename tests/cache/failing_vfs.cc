#include "tests/cache/failing_vfs.h"

#include <sqlite3.h>

namespace kiln::cache {
namespace {

using Fault = FailingVfs::Fault;

struct VfsState {
  Fault fault;
  int64_t countdown;
  sqlite3_vfs* real_vfs;
  sqlite3_vfs vfs;
  // A database and its log have tables of their own, but the same four operations.
  const sqlite3_io_methods* real;
  sqlite3_io_methods database_methods;
  sqlite3_io_methods log_methods;
} vfs_state;

bool NextFails(bool is_write) {
  --vfs_state.countdown;
  if (vfs_state.fault == Fault::kOneError) return vfs_state.countdown == 0;
  return vfs_state.countdown <= 0 && (is_write || vfs_state.fault == Fault::kDeadDisk);
}

int FailingRead(sqlite3_file* file, void* bytes, int size, sqlite3_int64 offset) {
  return NextFails(false) ? SQLITE_IOERR_READ : vfs_state.real->xRead(file, bytes, size, offset);
}

int FailingWrite(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
  if (!NextFails(true)) return vfs_state.real->xWrite(file, bytes, size, offset);
  if (vfs_state.fault != Fault::kFullDisk) return SQLITE_IOERR_WRITE;
  vfs_state.real->xWrite(file, bytes, size / 2, offset);
  return SQLITE_FULL;
}

int FailingTruncate(sqlite3_file* file, sqlite3_int64 size) {
  return NextFails(false) ? SQLITE_IOERR_TRUNCATE : vfs_state.real->xTruncate(file, size);
}

// No power fails here, so a real sync would only cost time.
int FailingSync(sqlite3_file* /*file*/, int /*flags*/) {
  return NextFails(false) ? SQLITE_IOERR_FSYNC : SQLITE_OK;
}

int OpenFailingFile(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags,
                    int* out_flags) {
  const int code = vfs_state.real_vfs->xOpen(vfs_state.real_vfs, name, file, flags, out_flags);
  if (code != SQLITE_OK) return code;
  sqlite3_io_methods& methods =
      (flags & SQLITE_OPEN_MAIN_DB) != 0 ? vfs_state.database_methods : vfs_state.log_methods;
  vfs_state.real = file->pMethods;
  methods = *file->pMethods;
  methods.xRead = FailingRead;
  methods.xWrite = FailingWrite;
  methods.xTruncate = FailingTruncate;
  methods.xSync = FailingSync;
  file->pMethods = &methods;
  return SQLITE_OK;
}

}  // namespace

FailingVfs::FailingVfs(Fault fault, int64_t nth) {
  sqlite3_vfs* real_vfs = sqlite3_vfs_find(nullptr);
  vfs_state = {fault, nth, real_vfs, *real_vfs};
  vfs_state.vfs.zName = kName;
  vfs_state.vfs.xOpen = OpenFailingFile;
  sqlite3_vfs_register(&vfs_state.vfs, /*makeDflt=*/0);
}

FailingVfs::~FailingVfs() { sqlite3_vfs_unregister(&vfs_state.vfs); }

bool FailingVfs::Reached() { return vfs_state.countdown <= 0; }

}  // namespace kiln::cache
