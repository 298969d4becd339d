"""What the fake CUDA driver has recorded. The structs are those of its fake_driver.h."""

import ctypes
import struct

_driver = ctypes.CDLL("libcuda.so.1")


class Launch(ctypes.Structure):
    _fields_ = (
        ("stream", ctypes.c_void_p),
        ("context_id", ctypes.c_uint64),
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("cluster", ctypes.c_uint32 * 3),
        ("shared_bytes", ctypes.c_uint32),
        ("pdl", ctypes.c_uint32),
        ("carveout", ctypes.c_int32),
        ("parameter_bytes", ctypes.c_uint32),
        ("entry", ctypes.c_char * 1020),
        ("parameters", ctypes.c_uint8 * 4096),
    )

    def arguments(self):
        return bytes(self.parameters)[: self.parameter_bytes]

    def uses(self, tensor):
        return struct.pack("P", tensor.data_ptr()) in self.arguments()

    def splits_k(self):
        """Tells only for a few rows, whose tiles have no other use for a cluster."""
        return self.cluster[0] > 1

    def essence(self):
        return self.entry, tuple(self.grid), self.pdl, self.arguments()


def launch_count():
    counts = (ctypes.c_uint64 * 4)()
    _driver.FakeDriverCounts(counts)
    return counts[3]


def last_launch():
    launch = Launch()
    _driver.FakeDriverLastLaunch(ctypes.byref(launch))
    return launch


def launch_of(function, *args, **kwargs):
    """The one launch that a call makes."""
    before = launch_count()
    function(*args, **kwargs)
    assert launch_count() == before + 1
    return last_launch()
