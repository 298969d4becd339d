#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/compiler/file_digests.h"
#include "daemon/compiler/message_socket.h"
#include "daemon/compiler/scratch.h"

namespace kiln::compiler {

// This is a precompiled header, whose file lasts as long as this object.
struct Pch {
  std::string path() const { return directory.path() + "/prefix.pch"; }

  ScratchDirectory directory;
  bool of_user = false;
  FileStamp stamp;  // It was taken when the file was complete.
};

// These are the precompiled headers that all workers share, within a byte budget. It is
// thread-safe.
class PchCache {
 public:
  // At most one of these is set. With neither, compile without a header: waiting for another
  // compile to build it would take as long as reading the prefix again.
  struct Lookup {
    std::shared_ptr<const Pch> ready;
    bool caller_builds = false;  // It must then call Finish().
  };

  explicit PchCache(int64_t budget_bytes) : budget_bytes_(budget_bytes) {}

  Lookup Find(const std::string& key);
  // `pch` is null if the header could not be built, which nobody then tries again for a while.
  void Finish(const std::string& key, std::shared_ptr<const Pch> pch);
  // Drops a header that NVRTC refused. The next compile rebuilds it.
  void Discard(const std::string& key, const Pch& pch);
  void DiscardThoseOfUsers();

 private:
  struct Entry {
    std::shared_ptr<const Pch> pch;
    bool building = false;
    Clock::time_point last_used;
  };

  void Trim();

  const int64_t budget_bytes_;
  std::mutex mutex_;  // Guards entries_.
  std::map<std::string, Entry> entries_;
};

}  // namespace kiln::compiler
