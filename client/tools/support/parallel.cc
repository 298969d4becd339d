#include "client/tools/support/parallel.h"

#include <algorithm>
#include <mutex>
#include <thread>

#include "client/tools/support/daemon.h"

namespace kiln::tools {

std::vector<absl::Status> CallForEach(size_t count, absl::FunctionRef<absl::Status(size_t)> call) {
  std::vector<absl::Status> statuses(count);
  std::mutex mutex;  // This guards `next` and `lost`.
  size_t next = 0;
  absl::Status lost;
  const auto work = [&] {
    std::unique_lock lock(mutex);
    while (next < count && lost.ok()) {
      const size_t index = next++;
      lock.unlock();
      statuses[index] = call(index);
      lock.lock();
      if (IsDaemonLost(statuses[index])) lost = statuses[index];
    }
  };
  const size_t in_flight = std::clamp(2 * std::thread::hardware_concurrency(), 4U, 64U);
  std::vector<std::thread> threads(std::min(count, in_flight));
  for (std::thread& thread : threads) thread = std::thread(work);
  for (std::thread& thread : threads) thread.join();
  for (; next < count; ++next) statuses[next] = lost;
  return statuses;
}

}  // namespace kiln::tools
