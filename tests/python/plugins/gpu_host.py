"""Lets a whole engine's Python import and build its layers here, as it would beside an H100.

Its tensors stay on the CPU. A package that holds only its GPU code can be made up.
"""

import os
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import torch
from fake_gpu import put_every_tensor_on_gpu

import kiln

ENGINES = Path(sys.prefix, "engines")
NEEDS = Path(sys.prefix, "engine-needs")
H100 = SimpleNamespace(
    name="NVIDIA H100", major=9, minor=0, multi_processor_count=132, total_memory=80 << 30
)


class _MadeUp(Loader):
    def __init__(self, packages):
        self.prefixes = tuple(f"{package}." for package in packages)

    def find_spec(self, name, path=None, target=None):
        if f"{name}.".startswith(self.prefixes):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        module, anything = ModuleType(spec.name), MagicMock()
        module.__getattr__ = lambda name: getattr(anything, name)
        return module

    def exec_module(self, module):
        pass


def pretend(made_up=()):
    sys.path += [str(ENGINES), str(NEEDS), str(Path(kiln.__file__).parent / "plugins/site")]
    sys.meta_path.insert(0, _MadeUp(made_up))
    # The fake driver lacks functions that the engines link to, and never call here.
    sys.setdlopenflags(os.RTLD_LAZY)
    os.environ.update(HF_HUB_OFFLINE="1", GLOO_SOCKET_IFNAME="lo")
    put_every_tensor_on_gpu()
    torch.set_default_dtype(torch.bfloat16)
    torch.set_grad_enabled(False)
    torch.compiler.set_stance("force_eager")  # The engines compile helpers, which takes long.
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_capability = lambda device=None: (H100.major, H100.minor)
    torch.cuda.get_device_name = lambda device=None: H100.name
    torch.cuda.get_device_properties = lambda device=None: H100
