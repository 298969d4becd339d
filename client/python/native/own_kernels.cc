#include "client/python/native/own_kernels.h"

#include <string>
#include <vector>

#include "client/python/native/call.h"
#include "kiln/module.h"

namespace kiln::python {
namespace {

constexpr char kModuleCapsule[] = "kiln.Module";

// Ends with a null. The strings belong to the tuple.
std::vector<const char*> StringsOf(PyObject* tuple) {
  std::vector<const char*> strings(SizeOf(tuple) + 1);
  for (size_t i = 0; i + 1 < strings.size(); ++i) {
    if (PyArg_Parse(PyTuple_GetItem(tuple, i), "s", &strings[i]) == 0) throw PythonError();
  }
  return strings;
}

Reference DescribeKernels(const kiln_module* module) {
  Reference kernels = Own(PyList_New(0));
  for (size_t i = 0; const kiln_kernel* kernel = kiln_module_kernel_at(module, i); ++i) {
    kiln_kernel_info info{.struct_size = sizeof(info)};
    Check(kiln_kernel_get_info(kernel, &info));
    const Reference sizes = Own(PyList_New(0));
    for (size_t p = 0; p < info.parameter_count; ++p) {
      Append(sizes, Own(PyLong_FromUnsignedLong(info.parameter_bytes[p])));
    }
    Append(kernels,
           Own(Py_BuildValue("ssNiii", info.name, info.lowered_name, PyList_AsTuple(sizes.get()),
                             info.registers, info.spill_bytes, info.static_shared_bytes)));
  }
  return kernels;
}

}  // namespace

Reference CompileModule(Arguments args) {
  Call call(args[0]);
  kiln_source source{.struct_size = sizeof(source)};
  Unpack(args[1], "szz", &source.text, &source.file_name, &source.arch);
  std::vector<kiln_header> headers(SizeOf(args[2]) + 1);
  for (size_t i = 0; i + 1 < headers.size(); ++i) {
    Unpack(PyTuple_GetItem(args[2], i), "ss", &headers[i].name, &headers[i].content);
  }
  const auto kernels = StringsOf(args[3]);
  const auto defines = StringsOf(args[4]);
  const auto options = StringsOf(args[5]);
  const auto libraries = StringsOf(args[6]);
  source.headers = headers.data();
  source.kernels = kernels.data();
  source.defines = defines.data();
  source.options = options.data();
  source.libraries = libraries.data();

  kiln_module* module = nullptr;
  const auto compile = [&](kiln_client* client, const kiln_launch_options*) {
    return kiln_compile(client, &source, &module);
  };
  if (source.arch != nullptr) {
    call.RunWithoutGpu(compile);
  } else {
    call.Run(compile, AsInt32(args[7]));
  }
  const Reference capsule = Own(PyCapsule_New(module, kModuleCapsule, [](PyObject* self) {
    kiln_module_destroy(static_cast<kiln_module*>(PyCapsule_GetPointer(self, kModuleCapsule)));
  }));
  // Through a format, which replaces bytes that are not UTF-8.
  const Reference log = Own(PyUnicode_FromFormat("%s", kiln_module_log(module)));
  kiln_module_info info{.struct_size = sizeof(info)};
  Check(kiln_module_get_info(module, &info));
  const Reference cubin = Own(PyBytes_FromStringAndSize(static_cast<const char*>(info.cubin),
                                                        static_cast<Py_ssize_t>(info.cubin_bytes)));
  return Own(Py_BuildValue("OO(OssO)", capsule.get(), DescribeKernels(module).get(), log.get(),
                           info.compiler, info.arch, cubin.get()));
}

Reference LaunchKernel(Arguments args) {
  Call call(args[0]);
  const auto* module = static_cast<kiln_module*>(PyCapsule_GetPointer(args[1], kModuleCapsule));
  if (module == nullptr) throw PythonError();
  const kiln_kernel* kernel = kiln_module_kernel_at(module, AsInt64(args[2]));
  kiln_launch_shape shape{.struct_size = sizeof(shape)};
  Unpack(args[3], "(III)(III)(III)I", &shape.grid[0], &shape.grid[1], &shape.grid[2],
         &shape.block[0], &shape.block[1], &shape.block[2], &shape.cluster[0], &shape.cluster[1],
         &shape.cluster[2], &shape.shared_bytes);

  struct Pointer {
    std::string name;
    void* address;
  };
  std::vector<kiln_argument> arguments(SizeOf(args[4]));
  std::vector<Pointer> pointers(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    PyObject* argument = PyTuple_GetItem(args[4], i);
    if (PyBytes_Check(argument) != 0) {
      arguments[i] = {PyBytes_AsString(argument), static_cast<size_t>(PyBytes_Size(argument))};
    } else {
      pointers[i].name = "argument " + std::to_string(i + 1);
      pointers[i].address = call.ReadAddress(pointers[i].name.c_str(), argument);
      arguments[i] = {&pointers[i].address, sizeof(void*)};
    }
  }
  call.Run(
      [&](kiln_client*, const kiln_launch_options* options) {
        return kiln_kernel_launch(kernel, &shape, arguments.data(), arguments.size(), options);
      },
      AsInt32(args[5]));
  return None();
}

Reference EncodeTensorMap(Arguments args) {
  Call call(args[0]);
  const kiln_tensor tensor =
      call.Read("tensor", args[1], "float8_e4m3fn, bfloat16, float32, int32 or int64");
  if (SizeOf(args[2]) != static_cast<size_t>(tensor.rank)) {
    Raise(KILN_INVALID_ARGUMENT, "box must have an extent for each of the tensor's %d axes",
          tensor.rank);
  }
  uint32_t box[KILN_MAX_RANK] = {};
  for (int axis = 0; axis < tensor.rank; ++axis)
    box[axis] = AsInt32(PyTuple_GetItem(args[2], axis));
  const uint32_t swizzle_bytes = AsInt32(args[3]);
  kiln_tensor_map map;
  call.Run([&](kiln_client*, const kiln_launch_options*) {
    return kiln_tensor_map_encode(&tensor, box, swizzle_bytes, &map);
  });
  return Own(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(&map), sizeof(map)));
}

}  // namespace kiln::python
