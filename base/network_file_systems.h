#pragma once

#include <sys/vfs.h>

#include <cstdint>

namespace kiln {

// The name of the file system that holds `path` if other nodes may share it, and otherwise null.
// Neither a socket nor a database is safe there.
inline const char* NetworkFileSystemOf(const char* path) {
  struct statfs about {};
  if (statfs(path, &about) != 0) return nullptr;
  switch (static_cast<uint32_t>(about.f_type)) {
    case 0x00006969:
      return "NFS";
    case 0x0000517B:
    case 0xFE534D42:
      return "SMB";
    case 0xFF534D42:
      return "CIFS";
    case 0x00C36400:
      return "CephFS";
    case 0x5346414F:
    case 0x6B414653:
      return "AFS";
    case 0x0BD00BD0:
      return "Lustre";
    case 0x47504653:
      return "GPFS";
    case 0x19830326:
      return "BeeGFS";
    case 0x18031977:
      return "WekaFS";
    case 0x65735546:  // SSHFS, JuiceFS and mounted buckets all report this.
      return "FUSE";
    default:
      return nullptr;
  }
}

}  // namespace kiln
