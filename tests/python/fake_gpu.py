"""CPU tensors that claim to be on a GPU, for the fake driver, in each way that Kiln can read."""

import ctypes

import torch

CUDA = 2
CURRENT_STREAM = 0x5000

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))

_View = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
_Stream = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p)
)


class _Table(ctypes.Structure):
    _fields_ = (("head", ctypes.c_void_p * 5), ("view", _View), ("stream", _Stream))


def _move_to_gpu(dl_tensor, ordinal):
    (ctypes.c_int32 * 2).from_address(dl_tensor + 8)[:] = CUDA, ordinal


_TABLE_NAME = b"dlpack_exchange_api"
_torch_table = _Table.from_address(
    _capsule_pointer(torch.Tensor.__dlpack_c_exchange_api__, _TABLE_NAME)
)


def _view(tensor, out):
    status = _torch_table.view(tensor, out)
    _move_to_gpu(out, tensor.ordinal)
    return status


def _stream(device_type, ordinal, out):
    out[0] = CURRENT_STREAM
    return 0


_table = _Table(_torch_table.head, _View(_view), _Stream(_stream))


class GpuTensor(torch.Tensor):
    """Read by torch's own exchange table, with only the device changed."""

    __dlpack_c_exchange_api__ = _new_capsule(ctypes.addressof(_table), _TABLE_NAME, None)
    ordinal = 0
    is_cuda = True

    def get_device(self):
        return self.ordinal


class OldGpuTensor(GpuTensor):
    """A tensor of torch 2.9 or earlier, which has no table."""

    __dlpack_c_exchange_api__ = None


torch._C._cuda_getCurrentRawStream = lambda ordinal: CURRENT_STREAM


class DlpackArray:
    """Another library's array."""

    def __init__(self, tensor):
        self.tensor = tensor
        self.streams = []

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream, max_version, copy):
        self.streams.append(stream)
        capsule = self.tensor.__dlpack__(max_version=max_version, copy=copy)
        _move_to_gpu(_capsule_pointer(capsule, b"dltensor_versioned") + 32, 0)
        return capsule


class ReadOnlyArray(DlpackArray):
    def __dlpack__(self, **keywords):
        capsule = super().__dlpack__(**keywords)
        flags = _capsule_pointer(capsule, b"dltensor_versioned") + 24
        ctypes.c_uint64.from_address(flags).value |= 1
        return capsule


class OldDlpackArray(DlpackArray):
    """The same, from before DLPack 1."""

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        capsule = self.tensor.__dlpack__()
        _move_to_gpu(_capsule_pointer(capsule, b"dltensor"), 0)
        return capsule


def on_gpu(tensor):
    return tensor.as_subclass(GpuTensor)


def on_gpu_with_old_torch(tensor):
    return tensor.as_subclass(OldGpuTensor)


def put_every_tensor_on_gpu():
    """For a process of its own, before its first call: plain tensors pass for GpuTensors."""
    torch.Tensor.__dlpack_c_exchange_api__ = GpuTensor.__dlpack_c_exchange_api__
    torch.Tensor.ordinal = 0
