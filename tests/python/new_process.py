"""Lets a test import the stand-in as a new process would, without the seconds that one takes."""

import sys
from types import SimpleNamespace

import torch

import kiln


def pretend_to_start_on_h100(monkeypatch):
    h100 = SimpleNamespace(multi_processor_count=132)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: h100)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(kiln._client, "_default", [])


def forget_stand_in():
    for name in list(sys.modules):
        if name.startswith(("deep_gemm", "kiln.stand_in", "vllm", "sglang")):
            del sys.modules[name]
