/* Preloaded, makes every file system claim to be NFS, which a test cannot mount. */
#include <linux/magic.h>
#include <sys/vfs.h>

int statfs(const char* path, struct statfs* about) {
  (void)path;
  *about = (struct statfs){.f_type = NFS_SUPER_MAGIC};
  return 0;
}
