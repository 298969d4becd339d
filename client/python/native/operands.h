#pragma once

#include "client/python/native/python.h"

#include <optional>
#include <vector>

#include "client/python/native/dlpack.h"
#include "kiln/kiln.h"

namespace kiln::python {

// Turns the arrays of one call into kiln_tensors, and finds the GPU and stream that they share.
//
// A type with DLPack's C exchange table (torch 2.10 and later) is read with no Python call and no
// allocation. Everything else goes through kiln._arrays.
class Operands {
 public:
  // `stream` is an address, or None for the current stream of the first array's library.
  explicit Operands(PyObject* stream);

  // The view is valid while `array` and this object live. `name` is for errors, and `wanted`
  // for the error about a dtype that libkiln has no number for. It checks the others itself.
  kiln_tensor Read(const char* name, PyObject* array, const char* wanted);

  // The same for an array that the kernel writes.
  kiln_tensor ReadOutput(const char* name, PyObject* array, const char* wanted);

  // The same for an array of any dtype and rank.
  void* ReadAddress(const char* name, PyObject* array);

  // -1 before the first array.
  int device() const { return device_; }
  void* stream() const { return stream_.value_or(nullptr); }

 private:
  // The result's shape and strides are valid until the next call.
  dlpack::Tensor View(const char* name, PyObject* array);
  dlpack::Tensor ViewThroughPython(const char* name, PyObject* array);
  void CheckDevice(const char* name, PyObject* array, const dlpack::Tensor& source);

  bool read_only_ = false;  // Of the array that was viewed last.
  int device_ = -1;
  const char* first_name_ = nullptr;
  std::optional<void*> stream_;
  std::vector<Reference> exports_;
  int64_t shape_[KILN_MAX_RANK] = {};
  int64_t strides_[KILN_MAX_RANK] = {};
};

}  // namespace kiln::python
