#pragma once

#include "client/python/native/python.h"

#include <optional>

#include "client/python/native/clients.h"
#include "client/python/native/device_scope.h"
#include "client/python/native/operands.h"
#include "kiln/kiln.h"

namespace kiln::python {

// One call into libkiln that needs a GPU.
class Call {
 public:
  // `options` is a kiln._native.Options: (client capsule, flags, SM count, stream or None).
  explicit Call(PyObject* options)
      : client_(ClientOf(Item(options, 0))),
        options_{.struct_size = sizeof(kiln_launch_options),
                 .flags = static_cast<uint32_t>(AsInt32(Item(options, 1))),
                 .sm_count = AsInt32(Item(options, 2))},
        operands_(Item(options, 3)) {}

  kiln_tensor Read(const char* name, PyObject* array, const char* wanted) {
    return operands_.Read(name, array, wanted);
  }
  kiln_tensor ReadOutput(const char* name, PyObject* array, const char* wanted) {
    return operands_.ReadOutput(name, array, wanted);
  }
  void* ReadAddress(const char* name, PyObject* array) {
    return operands_.ReadAddress(name, array);
  }

  // Runs `function(client, options)` without the GIL, on the GPU of the arrays read so far, or on
  // `device` if there are none. Raises if it fails.
  template <typename Function>
  void Run(const Function& function, int device = -1) {
    if (operands_.device() >= 0) device = operands_.device();
    options_.stream = operands_.stream();
    std::optional<kiln_status> status;
    {
      const ReleasedGil released;
      const DeviceScope scope(device);
      if (!scope.failed()) status = function(client_, &options_);
    }
    if (!status) Raise(KILN_CUDA_ERROR, "cannot open a CUDA context on GPU %d", device);
    Check(*status);
  }

  // As Run(), for a call that must not open the driver or create a context.
  template <typename Function>
  void RunWithoutGpu(const Function& function) {
    Check([&] {
      const ReleasedGil released;
      return function(client_, &options_);
    }());
  }

 private:
  kiln_client* client_;
  kiln_launch_options options_;
  Operands operands_;
};

}  // namespace kiln::python
