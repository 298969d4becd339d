// kiln._native: libkiln's functions on Python arrays. _native.pyi gives their signatures.

#include "client/python/native/python.h"

#include <exception>
#include <optional>

#include "client/python/native/call.h"
#include "kiln/kiln.h"

namespace kiln::python {
namespace {

using Arguments = PyObject* const*;

Reference None() { return Reference(Py_NewRef(Py_None)); }

Reference Version(Arguments /*unused*/) { return Own(PyUnicode_FromString(kiln_version())); }

// The capsule has no destructor yet: a CUDA graph may outlive every reference to the client whose
// kernels it replays.
Reference CreateClient(Arguments args) {
  kiln_client_options options{.struct_size = sizeof(options)};
  Unpack(args[0], "zzzii", &options.socket, &options.compiler, &options.force_tile,
         &options.timeout_ms, &options.miss_policy);
  kiln_client* client = nullptr;
  const kiln_status status = kiln_client_create(&options, &client);
  if (status != KILN_OK) Raise(status, "%s", kiln_last_error());
  return Own(PyCapsule_New(client, kClientCapsule, nullptr));
}

// Calls in progress on other threads hold the capsule, so the client outlives them.
Reference DestroyWhenUnused(Arguments args) {
  const auto destroy = [](PyObject* capsule) {
    kiln_client_destroy(static_cast<kiln_client*>(PyCapsule_GetPointer(capsule, kClientCapsule)));
  };
  if (PyCapsule_SetDestructor(args[0], destroy) != 0) throw PythonError();
  return None();
}

Reference Fp8Gemm(Arguments args) {
  Call call(args[0]);
  const kiln_tensor a = call.Read("a", args[1]);
  const kiln_tensor a_scales = call.Read("a_scales", args[2]);
  const kiln_tensor b = call.Read("b", args[3]);
  const kiln_tensor b_scales = call.Read("b_scales", args[4]);
  const kiln_tensor d = call.Read("d", args[5]);
  call.Run([&](kiln_client* client, const kiln_launch_options* options) {
    return kiln_fp8_gemm(client, &a, &a_scales, &b, &b_scales, &d, options);
  });
  return None();
}

Reference Bf16Gemm(Arguments args) {
  Call call(args[0]);
  const kiln_tensor a = call.Read("a", args[1]);
  const kiln_tensor b = call.Read("b", args[2]);
  const kiln_tensor d = call.Read("d", args[3]);
  std::optional<kiln_tensor> c;
  if (args[4] != Py_None) c = call.Read("c", args[4]);
  call.Run([&](kiln_client* client, const kiln_launch_options* options) {
    return kiln_bf16_gemm(client, &a, &b, c ? &*c : nullptr, &d, options);
  });
  return None();
}

Reference Fp8GroupedGemm(Arguments args) {
  Call call(args[0]);
  const kiln_tensor a = call.Read("a", args[1]);
  const kiln_tensor a_scales = call.Read("a_scales", args[2]);
  const kiln_tensor b = call.Read("b", args[3]);
  const kiln_tensor b_scales = call.Read("b_scales", args[4]);
  const kiln_tensor d = call.Read("d", args[5]);
  const kiln_tensor groups = call.Read("groups", args[6]);
  const auto layout = static_cast<kiln_group_layout>(AsInt32(args[7]));
  const int64_t expected_m = AsInt64(args[8]);
  call.Run([&](kiln_client* client, const kiln_launch_options* options) {
    return kiln_fp8_grouped_gemm(client, &a, &a_scales, &b, &b_scales, &d, &groups, layout,
                                 expected_m, options);
  });
  return None();
}

Reference Bf16GroupedGemm(Arguments args) {
  Call call(args[0]);
  const kiln_tensor a = call.Read("a", args[1]);
  const kiln_tensor b = call.Read("b", args[2]);
  const kiln_tensor d = call.Read("d", args[3]);
  const kiln_tensor groups = call.Read("groups", args[4]);
  const auto layout = static_cast<kiln_group_layout>(AsInt32(args[5]));
  const int64_t expected_m = AsInt64(args[6]);
  call.Run([&](kiln_client* client, const kiln_launch_options* options) {
    return kiln_bf16_grouped_gemm(client, &a, &b, &d, &groups, layout, expected_m, options);
  });
  return None();
}

Reference HcPrenormGemm(Arguments args) {
  Call call(args[0]);
  const kiln_tensor a = call.Read("a", args[1]);
  const kiln_tensor b = call.Read("b", args[2]);
  const kiln_tensor d = call.Read("d", args[3]);
  const kiln_tensor square_sums = call.Read("square_sums", args[4]);
  call.Run([&](kiln_client* client, const kiln_launch_options* options) {
    return kiln_hc_prenorm_gemm(client, &a, &b, &d, &square_sums, options);
  });
  return None();
}

// Checks the argument count, and keeps C++ exceptions out of the interpreter.
template <Reference (*Body)(Arguments), Py_ssize_t Count>
PyObject* Enter(PyObject* /*module*/, Arguments args, Py_ssize_t count) {
  if (count != Count) return PyErr_Format(PyExc_TypeError, "expected %zd arguments", Count);
  try {
    return Body(args).release();
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::exception& error) {
    return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }
}

template <Reference (*Body)(Arguments), Py_ssize_t Count>
PyMethodDef Method(const char* name) {
  auto* erased = reinterpret_cast<void (*)()>(&Enter<Body, Count>);
  return {name, reinterpret_cast<PyCFunction>(erased), METH_FASTCALL, nullptr};
}

PyObject* CreateModule() {
  static PyMethodDef methods[] = {
      Method<Version, 0>("version"),
      Method<CreateClient, 1>("create_client"),
      Method<DestroyWhenUnused, 1>("destroy_when_unused"),
      Method<Fp8Gemm, 6>("fp8_gemm"),
      Method<Bf16Gemm, 5>("bf16_gemm"),
      Method<Fp8GroupedGemm, 9>("fp8_grouped_gemm"),
      Method<Bf16GroupedGemm, 7>("bf16_grouped_gemm"),
      Method<HcPrenormGemm, 5>("hc_prenorm_gemm"),
      {},
  };
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "kiln._native", nullptr, -1, methods};
  return PyModule_Create(&module);
}

}  // namespace
}  // namespace kiln::python

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python derives the name from the module's.
PyMODINIT_FUNC PyInit__native() { return kiln::python::CreateModule(); }
