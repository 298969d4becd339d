"""Sends a call to its custom op while `torch.compile` traces, and costs little otherwise."""

import sys
from typing import Any

from kiln._client import Client
from kiln._errors import InvalidArgumentError


def is_tracing() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].compiler.is_compiling())


def custom_ops(client: Client | None, stream: int | None) -> Any:
    """`torch.ops.kiln`. The tracer really runs an import, so this one registers the ops."""
    if client is not None or stream is not None:
        raise InvalidArgumentError("client and stream must be left out under torch.compile")
    import kiln.torch_ops  # noqa: F401

    return sys.modules["torch"].ops.kiln
