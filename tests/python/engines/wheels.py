"""Imports chosen modules of an engine from its wheel, which is installed without dependencies."""

import contextlib
import importlib
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from fake_gpu import on_gpu
from new_process import forget_stand_in, pretend_to_start_on_h100

from kiln import stand_in

WHEELS = Path(sys.prefix, "engines")


class _Neighbours(Loader):
    """Finds the real modules in the wheel, and makes up the others of the given packages."""

    def __init__(self, real, made_up, facts):
        self.real, self.made_up, self.facts = real, made_up, facts

    def find_spec(self, name, path=None, target=None):
        folder = WHEELS.joinpath(*name.split("."))
        if f"{name}.".startswith(tuple(f"{real}." for real in self.real)):
            return PathFinder.find_spec(name, [str(folder.parent)])
        if name.partition(".")[0] not in self.made_up:
            return None
        spec = ModuleSpec(name, self)
        spec.submodule_search_locations = [str(folder)]
        return spec

    def create_module(self, spec):
        module = ModuleType(spec.name)
        anything = MagicMock()
        module.__getattr__ = lambda name: getattr(anything, name)
        vars(module).update(self.facts.get(spec.name, {}))
        return module

    def exec_module(self, module):
        pass


class _CudaOnTheHost(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if kwargs.get("device") == "cuda":
            return on_gpu(function(*args, **{**kwargs, "device": "cpu"}))
        return function(*args, **kwargs)


@contextlib.contextmanager
def engine(wrapper, real, made_up, facts, environment):
    """The module `wrapper` of an engine that has just been started under the stand-in on an H100.

    `facts` holds, by module, the attributes of made-up modules whose values matter.
    """
    if not WHEELS.exists():
        pytest.skip("the engines are not installed: run make test-engines")
    with pytest.MonkeyPatch.context() as patch, _CudaOnTheHost():
        pretend_to_start_on_h100(patch)
        patch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(synchronize=list))
        patch.setattr(sys, "meta_path", [_Neighbours(real, made_up, facts), *sys.meta_path])
        patch.syspath_prepend(stand_in.path())
        for name, value in environment.items():
            patch.setenv(name, str(value))
        forget_stand_in()
        yield importlib.import_module(wrapper)
        forget_stand_in()
        for name in [name for name in sys.modules if name.partition(".")[0] in made_up]:
            del sys.modules[name]


def counts():
    return sys.modules["kiln.stand_in"].stats()
