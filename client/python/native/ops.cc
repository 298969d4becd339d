#include "client/python/native/ops.h"

#include <array>
#include <span>

#include "client/python/native/call.h"

namespace kiln::python {
namespace {

constexpr char kOpCapsule[] = "kiln.Op";
constexpr size_t kMostArguments = 64;

const kiln_op* OpOf(PyObject* capsule) {
  const void* op = PyCapsule_GetPointer(capsule, kOpCapsule);
  if (op == nullptr) throw PythonError();
  return static_cast<const kiln_op*>(op);
}

void CloseOp(PyObject* capsule) {
  kiln_op_close(static_cast<const kiln_op*>(PyCapsule_GetPointer(capsule, kOpCapsule)));
}

const char* TorchName(int32_t dtype) {
  // These are in the order of kiln_dtype.
  constexpr std::array kNames = {"float8_e4m3fn", "bfloat16", "float32", "int32", "int64", "uint8"};
  const size_t index = static_cast<size_t>(dtype) - KILN_FP8_E4M3;
  return index < kNames.size() ? kNames[index] : "of a type that this Kiln lacks";
}

}  // namespace

Reference OpenOp(Arguments args) {
  kiln_client* client = ClientOf(args[0]);
  const char* name = nullptr;
  const char* parameters = nullptr;
  Unpack(args[1], "ss", &name, &parameters);
  const kiln_op* op = nullptr;
  CheckWithoutGil([&] { return kiln_op_open(client, name, parameters, &op); });
  const Reference capsule = Own(PyCapsule_New(const_cast<kiln_op*>(op), kOpCapsule, CloseOp));

  const Reference operands = Own(PyList_New(0));
  for (const kiln_operand& operand : std::span(op->operands, op->operand_count)) {
    Append(operands, Own(Py_BuildValue("ssii", operand.name, TorchName(operand.dtype),
                                       operand.is_optional, operand.is_written)));
  }
  const Reference scalars = Own(PyList_New(0));
  for (const char* scalar : std::span(op->scalars, op->scalar_count)) {
    Append(scalars, Own(PyUnicode_FromString(scalar)));
  }
  const kiln_problem& problem = *op->problem;
  return Own(Py_BuildValue("O(sssssLLLisi)OO(LL)", capsule.get(), problem.op, problem.dtype,
                           problem.layout, problem.group_layout, problem.out_dtype, problem.n,
                           problem.k, problem.groups, problem.accumulate, problem.parameters,
                           problem.zero_padding, operands.get(), scalars.get(), op->workspace_bytes,
                           op->workspace_bytes_per_m));
}

Reference LaunchOp(Arguments args) {
  Call call(args[0]);
  const kiln_op* op = OpOf(args[1]);
  if (op->operand_count > kMostArguments || op->scalar_count > kMostArguments) {
    Raise(KILN_UNSUPPORTED, "%s takes more arguments than this Kiln can pass", op->problem->op);
  }
  std::array<kiln_tensor, kMostArguments> tensors;
  std::array<const kiln_tensor*, kMostArguments> operands{};
  for (size_t i = 0; i < op->operand_count; ++i) {
    PyObject* array = Item(args[2], i);
    if (array == Py_None) continue;
    const kiln_operand& operand = op->operands[i];
    tensors[i] = operand.is_written != 0
                     ? call.ReadOutput(operand.name, array, TorchName(operand.dtype))
                     : call.Read(operand.name, array, TorchName(operand.dtype));
    operands[i] = &tensors[i];
  }
  std::array<double, kMostArguments> scalars;
  for (size_t i = 0; i < op->scalar_count; ++i) {
    scalars[i] = PyFloat_AsDouble(Item(args[3], i));
    if (PyErr_Occurred() != nullptr) throw PythonError();
  }
  const int64_t expected_m = AsInt64(args[4]);
  call.Run([&](kiln_client* client, const kiln_launch_options* given) {
    kiln_launch_options options = *given;
    options.expected_m = expected_m;
    return kiln_op_launch(client, op, operands.data(), op->operand_count, scalars.data(),
                          op->scalar_count, &options);
  });
  return None();
}

}  // namespace kiln::python
