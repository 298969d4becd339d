#pragma once

// The stable ABI of Python 3.10, so that one binary loads in every later version.
#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstdint>
#include <memory>
#include <utility>

#include "kiln/kiln.h"

namespace kiln::python {

// Unwinds to the interpreter, whose error indicator is already set.
struct PythonError {};

struct DropReference {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, DropReference>;

// Takes over what a C API call returned, or throws if it failed.
inline Reference Own(PyObject* object) {
  if (object == nullptr) throw PythonError();
  return Reference(object);
}

using Arguments = PyObject* const*;

inline Reference None() { return Reference(Py_NewRef(Py_None)); }

inline int64_t AsInt64(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred() != nullptr) throw PythonError();
  return value;
}

inline int32_t AsInt32(PyObject* object) {
  const int64_t value = AsInt64(object);
  if (std::in_range<int32_t>(value)) return static_cast<int32_t>(value);
  PyErr_Format(PyExc_OverflowError, "%R does not fit in 32 bits", object);
  throw PythonError();
}

inline void* AsPointer(PyObject* object) {
  void* value = PyLong_AsVoidPtr(object);
  if (value == nullptr && PyErr_Occurred() != nullptr) throw PythonError();
  return value;
}

inline PyObject* Item(PyObject* tuple, size_t index) {
  PyObject* item = PyTuple_GetItem(tuple, static_cast<Py_ssize_t>(index));
  if (item == nullptr) throw PythonError();
  return item;
}

inline size_t SizeOf(PyObject* tuple) {
  const Py_ssize_t size = PyTuple_Size(tuple);
  if (size < 0) throw PythonError();
  return size;
}

inline void Append(const Reference& list, const Reference& item) {
  if (PyList_Append(list.get(), item.get()) != 0) throw PythonError();
}

// PyArg_ParseTuple, throwing.
template <typename... Outputs>
void Unpack(PyObject* tuple, const char* format, Outputs*... outputs) {
  if (PyArg_ParseTuple(tuple, format, outputs...) == 0) throw PythonError();
}

// Calls a function of the package's Python half.
template <typename... Arguments>
Reference CallPython(const char* module, const char* function, const char* format,
                     Arguments... arguments) {
  return Own(PyObject_CallMethod(Own(PyImport_ImportModule(module)).get(), function, format,
                                 arguments...));
}

// Raises the exception that stands for `status`. `format` is that of PyErr_Format.
template <typename... Arguments>
[[noreturn]] void Raise(kiln_status status, const char* format, Arguments... arguments) {
  const Reference message = Own(PyUnicode_FromFormat(format, arguments...));
  PyErr_SetObject(CallPython("kiln._errors", "class_of", "i", status).get(), message.get());
  throw PythonError();
}

inline void Check(kiln_status status) {
  if (status != KILN_OK) Raise(status, "%s", kiln_last_error());
}

// Lets other Python threads run while it lives.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  // Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack.
  ~ReleasedGil() noexcept(false) { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

// Runs a call into libkiln that needs no GPU, without the GIL, and raises if it fails.
template <typename Function>
void CheckWithoutGil(const Function& function) {
  kiln_status status = KILN_OK;
  {
    const ReleasedGil released;
    status = function();
  }
  Check(status);
}

}  // namespace kiln::python
