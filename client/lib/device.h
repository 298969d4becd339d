#pragma once

#include <string>

#include "client/lib/driver.h"

namespace kiln::client {

using ContextId = unsigned long long;  // NOLINT(google-runtime-int): the driver's type.

// What the daemon needs to know of a GPU.
struct Device {
  // Of the current context.
  Status Query(const Driver& driver);

  // Hopper brought both clusters and programmatic dependent launch.
  bool IsHopperOrLater() const { return major >= 9; }
  // Whether a launch on `stream` may be a programmatic dependent one.
  bool AllowsPdl(const Driver& driver, void* stream) const;

  CUdevice handle = 0;
  int major = 0;
  std::string arch;
  std::string model;
  int sm_count = 0;
  int max_shared_bytes = 0;
  int driver_version = 0;
};

// Identifies this thread's context. Unlike a handle, an id is never reused. A thread with none is
// first bound to one, as the CUDA runtime would do: that of `stream`, else the primary context of
// the device that holds `memory`, else that of device 0. Either hint may be null.
Status CurrentContextId(const Driver& driver, void* stream, const void* memory, ContextId& id);

}  // namespace kiln::client
