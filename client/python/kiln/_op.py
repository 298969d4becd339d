"""Any family of kernels by name, as the daemon describes it."""

from typing import Any, NamedTuple

from kiln import _native
from kiln._arrays import Array
from kiln._client import Client, options
from kiln._compile import custom_ops, is_tracing
from kiln._errors import InvalidArgumentError
from kiln._prepare import request_plan


class Operand(NamedTuple):
    name: str
    dtype: str
    is_optional: bool
    is_written: bool


class Op:
    """One problem of a family. `kiln.op` makes it, and calling it launches."""

    def __init__(self, name: str, parameters: str, client: Client | None = None) -> None:
        self.name, self.parameters, self._client = name, parameters, client
        opened = _native.open_op(options(client)[0], (name, parameters))
        self._handle, self._problem, operands, scalars, self._workspace = opened
        self.operands = tuple(Operand(*its[:2], bool(its[2]), bool(its[3])) for its in operands)
        self.scalars = tuple(scalars)
        if client is None:
            _opened[name, parameters] = self

    def workspace_bytes(self, m: int) -> int:
        """The length of the uint8 operand `workspace`, for launches of up to `m` rows."""
        if m < 0:
            raise InvalidArgumentError(f"m must be at least 0, but is {m}")
        fixed, per_row = self._workspace
        return fixed + m * per_row

    def prepare(
        self,
        max_m: int | None = None,
        *,
        batch_invariant: bool = False,
        sm_count: int | None = None,
        device: int | None = None,
        wait: bool = True,
    ) -> None:
        """Compiles and loads every kernel that launches may need, as `kiln.prepare` does."""
        launch = options(self._client, batch_invariant=batch_invariant, sm_count=sm_count)
        request_plan(launch, self._problem, max_m, device, wait)

    def __call__(
        self,
        *operands: Array | None,
        expected_m: int = 0,
        pdl: bool = False,
        constant_weights: bool = False,
        batch_invariant: bool = False,
        sm_count: int | None = None,
        stream: int | None = None,
        **named: Any,
    ) -> None:
        """Takes operands in order or by name, and scalars by name. The options are `fp8_gemm`'s.

        `expected_m` chooses the kernel for that many rows, if the operands only give room for more.
        """
        arrays = (*operands, *[named.pop(its.name, None) for its in self.operands[len(operands) :]])
        scalars = tuple([named.pop(name) for name in self.scalars if name in named])
        if named or len(arrays) != len(self.operands) or len(scalars) != len(self.scalars):
            raise InvalidArgumentError(
                f"{self.name} takes the operands {[its.name for its in self.operands]} and the "
                f"scalars {list(self.scalars)}, but got {len(operands)} operands in order, "
                f"{len(scalars)} of those scalars and the other keywords {list(named)}"
            )
        settings = (pdl, constant_weights, batch_invariant, sm_count)
        if is_tracing():
            self._trace(arrays, scalars, expected_m, settings, stream)
        else:
            launch = options(self._client, *settings, stream)
            _native.launch_op(launch, self._handle, arrays, scalars, expected_m)

    def _trace(
        self,
        arrays: tuple[Array | None, ...],
        scalars: tuple[float, ...],
        expected_m: int,
        settings: tuple[object, ...],
        stream: int | None,
    ) -> None:
        """A schema must say which tensors are written, so those go in a list of their own."""
        places = [
            place
            for place, operand in enumerate(self.operands)
            if operand.is_written and arrays[place] is not None
        ]
        custom_ops(self._client, stream).launch(
            self.name,
            self.parameters,
            [None if place in places else array for place, array in enumerate(arrays)],
            [arrays[place] for place in places],
            places,
            scalars,
            expected_m,
            *settings,
        )


# These are by family and parameters. Any client can launch an op that another has opened.
_opened: dict[tuple[str, str], Op] = {}


def find_or_open(name: str, parameters: str, client: Client | None = None) -> Op:
    """Layers and compiled graphs hold no `Op`, and must not need the daemon for a prepared one."""
    problem = name, parameters
    return _opened.get(problem) or _opened.setdefault(problem, Op(*problem, client))


def op(name: str, /, *, client: Client | None = None, **parameters: str | int) -> Op:
    """Opens a problem of the family `name`. `kiln families` lists them, with their parameters.

    This asks the daemon once, needs no GPU and compiles nothing. Call it outside `torch.compile`.
    """
    values = {key: int(v) if isinstance(v, bool) else v for key, v in parameters.items()}
    for key, value in values.items():
        if "," in f"{key}{value}":
            raise InvalidArgumentError(f"{key} must be one word or number, but is {value!r}")
    return Op(name, ",".join(f"{key}={value}" for key, value in values.items()), client)
