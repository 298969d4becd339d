#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "client/tools/harness/pattern.h"

namespace kiln::tools::harness {

// A buffer is device memory that is freed with its last owner.
using Buffer = std::shared_ptr<std::byte>;

inline CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// The memory holds `pattern` over and over.
struct PatternBuffer {
  const Pattern* pattern;
  Buffer memory;
};

// This is the first GPU's primary context, current on the opening thread, with a stream and memory
// that is reused from one problem to the next. It must outlive whatever it hands out.
class Device {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Open();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  CUstream stream() const { return stream_; }

  static absl::StatusOr<Buffer> Allocate(int64_t bytes);

  absl::StatusOr<Buffer> Upload(std::span<const std::byte> bytes) const;

  // Fills the first `bytes` of `memory`, which are at least one period, with that over and over.
  absl::Status Repeat(std::span<const std::byte> period, const Buffer& memory, int64_t bytes) const;

  // Returns at least `elements` random values, which nothing may write to. They are made once and
  // spread by copies on the device, so gigabytes take milliseconds, and a second call none.
  absl::StatusOr<PatternBuffer> RandomInput(Role role, kiln_dtype dtype, int64_t elements);

  // Makes the next call of RandomInput fill new memory.
  void DiscardInputs();

  // Returns at least `bytes` of any content. Each call may return the same memory.
  absl::StatusOr<Buffer> Scratch(int64_t bytes);

  // Queues enough writes to push everything else out of L2.
  absl::Status FlushCache();

 private:
  struct Arena {
    Buffer memory;
    int64_t bytes = 0;
    // Returns whether the memory is new.
    absl::StatusOr<bool> Reserve(int64_t wanted);
  };
  struct Input {
    Input(Role role, kiln_dtype dtype) : pattern(role, dtype) {}
    Pattern pattern;
    Arena arena;
  };

  Device() = default;

  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  std::map<std::pair<Role, kiln_dtype>, Input> inputs_;
  Arena scratch_;
  Arena flush_;
};

}  // namespace kiln::tools::harness
