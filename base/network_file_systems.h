#pragma once

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <cstdint>
#include <fstream>
#include <string>

namespace kiln {

// SSHFS, JuiceFS and mounted buckets are FUSE, but so are a rootless container's own files and some
// local disks. Only the mount's type tells them apart.
inline bool IsLocalFuse(const char* path, const char* mount_table = "/proc/self/mountinfo") {
  struct stat about {};
  if (stat(path, &about) != 0) return false;
  const std::string device =
      " " + std::to_string(major(about.st_dev)) + ":" + std::to_string(minor(about.st_dev)) + " /";
  std::ifstream mounts(mount_table);
  for (std::string mount; std::getline(mounts, mount);) {
    if (mount.find(device) == std::string::npos) continue;
    for (const char* type : {" - fuseblk ", " - fuse.fuse-overlayfs ", " - virtiofs "}) {
      if (mount.find(type) != std::string::npos) return true;
    }
  }
  return false;
}

// Returns the name of the file system that holds `path` if other nodes may share it, and otherwise
// null. Neither a socket nor a database is safe there.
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
    case 0x65735546:
      return IsLocalFuse(path) ? nullptr : "FUSE";
    default:
      return nullptr;
  }
}

}  // namespace kiln
