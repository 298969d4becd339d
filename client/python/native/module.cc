// kiln._native: libkiln's functions on Python arrays. _native.pyi gives their signatures.

#include "client/python/native/python.h"

#include <exception>
#include <optional>
#include <vector>

#include "client/python/native/call.h"
#include "client/python/native/clients.h"
#include "client/python/native/commands.h"
#include "client/python/native/ops.h"
#include "client/python/native/own_kernels.h"
#include "kiln/kiln.h"

namespace kiln::python {
namespace {

Reference Version(Arguments /*unused*/) { return Own(PyUnicode_FromString(kiln_version())); }

// `Request` is kiln_prepare or kiln_announce.
template <auto Request>
Reference RequestPlan(Arguments args) {
  Call call(args[0]);
  kiln_problem problem{.struct_size = sizeof(problem)};
  Unpack(args[1], "zzzzzLLLp|zp", &problem.op, &problem.dtype, &problem.layout,
         &problem.group_layout, &problem.out_dtype, &problem.n, &problem.k, &problem.groups,
         &problem.accumulate, &problem.parameters, &problem.zero_padding);
  const int64_t max_m = AsInt64(args[2]);
  call.Run(
      [&](kiln_client* client, const kiln_launch_options* options) {
        return Request(client, &problem, max_m, options);
      },
      AsInt32(args[3]));
  return None();
}

Reference ReportCalls(Arguments args) {
  kiln_client* client = ClientOf(args[0]);
  std::vector<kiln_call_count> counts(SizeOf(args[1]));
  for (size_t i = 0; i < counts.size(); ++i) {
    Unpack(PyTuple_GetItem(args[1], i), "szK", &counts[i].function, &counts[i].reason,
           &counts[i].calls);
  }
  CheckWithoutGil([&] { return kiln_report_calls(client, counts.data(), counts.size()); });
  return None();
}

constexpr char kFp8[] = "float8_e4m3fn";
constexpr char kBf16[] = "bfloat16";
constexpr char kFp32[] = "float32";
constexpr char kBf16OrFp32[] = "bfloat16 or float32";
constexpr char kIndices[] = "int32, or int64 for sizes";

Reference Fp8Gemm(Arguments args) {
  Call call(args[0]);
  const kiln_tensor a = call.Read("a", args[1], kFp8);
  const kiln_tensor a_scales = call.Read("a_scales", args[2], kFp32);
  const kiln_tensor b = call.Read("b", args[3], kFp8);
  const kiln_tensor b_scales = call.Read("b_scales", args[4], kFp32);
  const kiln_tensor d = call.ReadOutput("d", args[5], kBf16);
  call.Run([&](kiln_client* client, const kiln_launch_options* options) {
    return kiln_fp8_gemm(client, &a, &a_scales, &b, &b_scales, &d, options);
  });
  return None();
}

Reference Bf16Gemm(Arguments args) {
  Call call(args[0]);
  const kiln_tensor a = call.Read("a", args[1], kBf16);
  const kiln_tensor b = call.Read("b", args[2], kBf16);
  const kiln_tensor d = call.ReadOutput("d", args[3], kBf16OrFp32);
  std::optional<kiln_tensor> c;
  if (args[4] != Py_None) c = call.Read("c", args[4], "of d's dtype");
  call.Run([&](kiln_client* client, const kiln_launch_options* options) {
    return kiln_bf16_gemm(client, &a, &b, c ? &*c : nullptr, &d, options);
  });
  return None();
}

Reference Fp8GroupedGemm(Arguments args) {
  Call call(args[0]);
  const kiln_tensor a = call.Read("a", args[1], kFp8);
  const kiln_tensor a_scales = call.Read("a_scales", args[2], kFp32);
  const kiln_tensor b = call.Read("b", args[3], kFp8);
  const kiln_tensor b_scales = call.Read("b_scales", args[4], kFp32);
  const kiln_tensor d = call.ReadOutput("d", args[5], kBf16);
  const kiln_tensor groups = call.Read("groups", args[6], kIndices);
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
  const kiln_tensor a = call.Read("a", args[1], kBf16);
  const kiln_tensor b = call.Read("b", args[2], kBf16);
  const kiln_tensor d = call.ReadOutput("d", args[3], kBf16);
  const kiln_tensor groups = call.Read("groups", args[4], kIndices);
  const auto layout = static_cast<kiln_group_layout>(AsInt32(args[5]));
  const int64_t expected_m = AsInt64(args[6]);
  call.Run([&](kiln_client* client, const kiln_launch_options* options) {
    return kiln_bf16_grouped_gemm(client, &a, &b, &d, &groups, layout, expected_m, options);
  });
  return None();
}

Reference HcPrenormGemm(Arguments args) {
  Call call(args[0]);
  const kiln_tensor a = call.Read("a", args[1], kBf16);
  const kiln_tensor b = call.Read("b", args[2], kFp32);
  const kiln_tensor d = call.ReadOutput("d", args[3], kFp32);
  const kiln_tensor square_sums = call.ReadOutput("square_sums", args[4], kFp32);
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
      Method<ClientStats, 1>("client_stats"),
      Method<ClientSocket, 1>("client_socket"),
      Method<ReportCalls, 2>("report_calls"),
      Method<RequestPlan<kiln_prepare>, 4>("prepare"),
      Method<RequestPlan<kiln_announce>, 4>("announce"),
      Method<OpenOp, 2>("open_op"),
      Method<LaunchOp, 5>("launch_op"),
      Method<Fp8Gemm, 6>("fp8_gemm"),
      Method<Bf16Gemm, 5>("bf16_gemm"),
      Method<Fp8GroupedGemm, 9>("fp8_grouped_gemm"),
      Method<Bf16GroupedGemm, 7>("bf16_grouped_gemm"),
      Method<HcPrenormGemm, 5>("hc_prenorm_gemm"),
      Method<CompileModule, 8>("compile_module"),
      Method<LaunchKernel, 6>("launch_kernel"),
      Method<EncodeTensorMap, 4>("encode_tensor_map"),
      Method<OpenSession, 4>("open_session"),
      Method<AskSession, 1>("ask"),
      Method<AcceptOffer, 1>("accept"),
      Method<FinishSession, 4>("finish"),
      {},
  };
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "kiln._native", nullptr, -1, methods};
  return PyModule_Create(&module);
}

}  // namespace
}  // namespace kiln::python

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python derives the name from the module's.
PyMODINIT_FUNC PyInit__native() { return kiln::python::CreateModule(); }
