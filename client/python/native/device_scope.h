#pragma once

#include "client/lib/driver.h"

namespace kiln::python {

// Makes a GPU's primary context current while it lives, unless a context of that GPU already is.
// libkiln launches in the current context, but a Python thread may have none yet, or that of
// another GPU than its tensors'. With no usable driver this does nothing: libkiln then says why.
class DeviceScope {
 public:
  // A negative `ordinal` takes whatever context is current, or else GPU 0.
  explicit DeviceScope(int ordinal);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

  // The driver works, but has no such GPU or cannot open it.
  bool failed() const { return failed_; }

 private:
  const client::Driver* driver_ = nullptr;
  bool pushed_ = false;
  bool failed_ = false;
};

}  // namespace kiln::python
