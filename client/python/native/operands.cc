#include "client/python/native/operands.h"

#include <algorithm>
#include <string>

namespace kiln::python {
namespace {

template <typename T>
const T* CapsuleContent(PyObject* object, const char* name) {
  if (PyCapsule_IsValid(object, name) == 0) return nullptr;
  return static_cast<const T*>(PyCapsule_GetPointer(object, name));
}

// Null if `array` has no table that can make views.
const dlpack::ExchangeTable* ExchangeTableOf(PyObject* array) {
  // By type, because looking for an attribute that is not there costs more than reading an array.
  static PyObject* const kCapsules = Own(PyDict_New()).release();
  auto* type = reinterpret_cast<PyObject*>(Py_TYPE(array));
  PyObject* capsule = PyDict_GetItem(kCapsules, type);
  if (capsule == nullptr) {
    const Reference found = CallPython("kiln._arrays", "exchange_capsule", "(O)", type);
    if (PyDict_SetItem(kCapsules, type, found.get()) != 0) throw PythonError();
    capsule = found.get();
  }
  const auto* table = CapsuleContent<dlpack::ExchangeTable>(capsule, "dlpack_exchange_api");
  while (table != nullptr && table->major_version != dlpack::kMajorVersion) table = table->older;
  return table != nullptr && table->view != nullptr ? table : nullptr;
}

std::optional<kiln_dtype> DtypeOf(const dlpack::Tensor& tensor) {
  const auto is = [&](uint8_t code, uint8_t bits) {
    return tensor.type_code == code && tensor.type_bits == bits && tensor.type_lanes == 1;
  };
  if (is(dlpack::kFloat8E4m3fn, 8)) return KILN_FP8_E4M3;
  if (is(dlpack::kBfloat, 16)) return KILN_BF16;
  if (is(dlpack::kFloat, 32)) return KILN_FP32;
  if (is(dlpack::kInt, 32)) return KILN_INT32;
  if (is(dlpack::kInt, 64)) return KILN_INT64;
  if (is(dlpack::kUnsigned, 8)) return KILN_UINT8;
  return std::nullopt;
}

// Raises "<name> must <rule>, but <the array's attribute>".
[[noreturn]] void Refuse(const char* name, const char* rule, PyObject* array, const char* shown) {
  const Reference found = CallPython("kiln._arrays", "show", "Os", array, shown);
  Raise(KILN_INVALID_ARGUMENT, "%s must %s, but %S", name, rule, found.get());
}

// Reads as many as fit; a larger rank is refused before they are used.
void ReadAxes(PyObject* tuple, int64_t (&axes)[KILN_MAX_RANK]) {
  const size_t count = std::min<size_t>(SizeOf(tuple), KILN_MAX_RANK);
  for (size_t i = 0; i < count; ++i) axes[i] = AsInt64(PyTuple_GetItem(tuple, i));
}

void* AddressOf(const dlpack::Tensor& tensor) {
  return static_cast<char*>(tensor.data) + tensor.byte_offset;
}

}  // namespace

Operands::Operands(PyObject* stream) {
  if (stream != Py_None) stream_ = AsPointer(stream);
}

kiln_tensor Operands::Read(const char* name, PyObject* array, const char* wanted) {
  const dlpack::Tensor source = View(name, array);
  const std::optional<kiln_dtype> dtype = DtypeOf(source);
  if (!dtype) Refuse(name, (std::string("be ") + wanted).c_str(), array, "dtype");
  if (source.rank > KILN_MAX_RANK) Refuse(name, "have at most 4 axes", array, "shape");

  kiln_tensor tensor{.data = AddressOf(source), .dtype = *dtype, .rank = source.rank};
  uint64_t row_major_stride = 1;
  for (int axis = source.rank - 1; axis >= 0; --axis) {
    tensor.shape[axis] = source.shape[axis];
    tensor.strides[axis] =
        source.strides != nullptr ? source.strides[axis] : static_cast<int64_t>(row_major_stride);
    row_major_stride *= source.shape[axis];
  }
  return tensor;
}

kiln_tensor Operands::ReadOutput(const char* name, PyObject* array, const char* wanted) {
  const kiln_tensor tensor = Read(name, array, wanted);
  if (read_only_) Raise(KILN_INVALID_ARGUMENT, "%s must be writable, but is read-only", name);
  return tensor;
}

void* Operands::ReadAddress(const char* name, PyObject* array) {
  return AddressOf(View(name, array));
}

dlpack::Tensor Operands::View(const char* name, PyObject* array) {
  const dlpack::ExchangeTable* table = ExchangeTableOf(array);
  dlpack::Tensor source{};
  read_only_ = false;
  if (table == nullptr) {
    source = ViewThroughPython(name, array);
  } else if (table->view(array, &source) != 0) {
    PyErr_Clear();
    Refuse(name, "be a dense array with memory of its own", array, "type");
  }
  CheckDevice(name, array, source);
  if (table != nullptr && !stream_ &&
      table->current_stream(dlpack::kCuda, device_, &stream_.emplace()) != 0) {
    throw PythonError();
  }
  return source;
}

dlpack::Tensor Operands::ViewThroughPython(const char* name, PyObject* array) {
  if (!stream_) {
    stream_ = AsPointer(CallPython("kiln._arrays", "current_stream", "(O)", array).get());
  }
  exports_.push_back(
      CallPython("kiln._arrays", "export", "sON", name, array, PyLong_FromVoidPtr(*stream_)));
  PyObject* exported = exports_.back().get();

  if (PyTuple_Check(exported) != 0) {
    dlpack::Tensor source{.type_lanes = 1, .shape = shape_, .strides = strides_};
    PyObject* address = nullptr;
    PyObject* shape = nullptr;
    PyObject* strides = nullptr;
    Unpack(exported, "Oii(bb)OO", &address, &source.device_type, &source.device_id,
           &source.type_code, &source.type_bits, &shape, &strides);
    source.data = AsPointer(address);
    source.rank = static_cast<int32_t>(SizeOf(shape));
    ReadAxes(shape, shape_);
    ReadAxes(strides, strides_);
    return source;
  }
  // Capsules are left unconsumed, so their own destructors release the arrays.
  if (const auto* tensor = CapsuleContent<dlpack::Tensor>(exported, "dltensor")) return *tensor;
  const auto* managed = CapsuleContent<dlpack::VersionedTensor>(exported, "dltensor_versioned");
  if (managed == nullptr || managed->major_version != dlpack::kMajorVersion) {
    Refuse(name, "export a capsule of DLPack 0 or 1", array, "type");
  }
  read_only_ = (managed->flags & dlpack::kReadOnlyFlag) != 0;
  return managed->tensor;
}

void Operands::CheckDevice(const char* name, PyObject* array, const dlpack::Tensor& source) {
  if (source.device_type != dlpack::kCuda && source.device_type != dlpack::kCudaManaged) {
    Refuse(name, "be on a CUDA device", array, "device");
  }
  if (first_name_ == nullptr) {
    first_name_ = name;
    device_ = source.device_id;
  } else if (source.device_id != device_) {
    Raise(KILN_INVALID_ARGUMENT, "%s must be on the same GPU as %s (cuda:%d), but is on cuda:%d",
          name, first_name_, device_, source.device_id);
  }
}

}  // namespace kiln::python
