"""Decides what `import deep_gemm` gives, and puts Kiln's functions into it."""

import functools
import re
import sys
from types import ModuleType
from typing import Any

import kiln
from kiln._fp8 import ceil_div, tma_aligned_size
from kiln._programs import is_disabled
from kiln.stand_in import _attention, _dispatch, _engines, _real, _scales, _settings
from kiln.stand_in._counts import forwarded_calls
from kiln.stand_in._dispatch import Function, log
from kiln.stand_in._gemm import GEMMS

_SERVED: tuple[Function, ...] = (
    *GEMMS,
    *_attention.ATTENTION,
    _scales.get_mn_major_tma_aligned_tensor,
    _scales.transform_sf_into_required_layout,
)
# Some releases and forks spell these names otherwise.
_SYNONYMS = {
    "m_grouped_fp8_gemm_nt_masked": "fp8_m_grouped_gemm_nt_masked",
    "m_grouped_bf16_gemm_nt_masked": "bf16_m_grouped_gemm_nt_masked",
}
# Kiln has these settings whether or not the real DeepGEMM does.
_OWN_SETTINGS = (
    "get_compile_mode",
    "set_compile_mode",
    "get_deterministic_algorithms",
    "use_deterministic_algorithms",
)
# The names of DeepGEMM's kernels, as against its helpers.
_KERNEL = re.compile(
    r"(?!get_|set_|transform_)\w*(gemm|einsum|logits)\w*|(b?f\w+_|nvfp4_)?mega_\w+"
)
# Engines bind these whatever the model, so with no DeepGEMM they exist, and fail when called.
_BOUND_BY_ENGINES = ("einsum", "get_mn_major_tma_aligned_packed_ue8m0_tensor")
_SCHEDULER = _attention.get_paged_mqa_logits_metadata.__name__


def align(count: int, size: int) -> int:
    return ceil_div(count, size) * size


def _synonyms(name: str) -> list[str]:
    return [name, _SYNONYMS[name]] if name in _SYNONYMS else [name]


def _spellings(name: str) -> list[str]:
    """The synonyms of a name, and the one under which a GEMM of DeepGEMM also takes FP4."""
    is_fp8_gemm = "fp8_gemm" in name
    return _synonyms(name) + ([name.replace("fp8", "fp8_fp4")] if is_fp8_gemm else [])


def _own_names() -> dict[str, Function]:
    """All that the package holds when there is no real DeepGEMM."""
    as_they_are: tuple[Function, ...] = (*_settings.SETTERS, align, ceil_div)
    return {
        **{name: _dispatch.served(ours) for ours in _SERVED for name in _spellings(ours.__name__)},
        **{function.__name__: function for function in as_they_are},
        **_settings.GETTERS,
        "get_tma_aligned_size": tma_aligned_size,
    }


def placeholder(name: str) -> Function:
    """Looks up a name that neither Kiln nor a real DeepGEMM has."""
    if name not in _BOUND_BY_ENGINES:
        raise AttributeError(f"Kiln lacks deep_gemm.{name}, and DeepGEMM is not installed")

    def refuse(*args: object, **kwargs: object) -> None:
        raise kiln.UnsupportedError(
            f"deep_gemm.{name}: Kiln has no such function, and DeepGEMM is not installed"
        )

    return refuse


def _setter_of_both(ours: Function, theirs: Function) -> Function:
    @functools.wraps(theirs)
    def call(*args: Any, **kwargs: Any) -> None:
        theirs(*args, **kwargs)
        ours(*args, *kwargs.values())

    return call


def _reads_schedules(name: str) -> bool:
    return bool(_KERNEL.fullmatch(name)) and "paged_mqa_logits" in name


def _replacements(real: ModuleType) -> dict[str, Function]:
    """What takes the place of the real package's functions. Engines probe for features by name, so
    a kernel that it lacks stays absent."""
    names = {
        name: _dispatch.forwarded(name, theirs)
        for name, theirs in vars(real).items()
        if _KERNEL.fullmatch(name) and callable(theirs) and not isinstance(theirs, type)
    }
    for ours in _SERVED:
        present = [getattr(real, name) for name in _synonyms(ours.__name__) if hasattr(real, name)]
        for name in _spellings(ours.__name__):
            has_synonym = present and name in _synonyms(ours.__name__)
            if theirs := getattr(real, name, present[0] if has_synonym else None):
                if ours in _attention.PAGED_LOGITS:
                    theirs = _attention.with_own_schedule(theirs, getattr(real, _SCHEDULER))
                names[name] = _dispatch.served_or_forwarded(ours, theirs)
    # A kernel that Kiln does not know would read a blank schedule as its own.
    if set(filter(_reads_schedules, vars(real))) - {f.__name__ for f in _attention.PAGED_LOGITS}:
        names.pop(_SCHEDULER, None)
    for ours in _settings.SETTERS:
        if theirs := getattr(real, ours.__name__, None):
            names[ours.__name__] = _setter_of_both(ours, theirs)
    own = _own_names()
    return names | {name: own[name] for name in _OWN_SETTINGS if not hasattr(real, name)}


def _take_over(real: ModuleType) -> None:
    _settings.current.has_real = True
    replacements = _replacements(real)
    vars(real).update(replacements)
    for part in ("utils", "utils.layout"):
        if module := sys.modules.get(f"{real.__name__}.{part}"):
            vars(module).update({n: f for n, f in replacements.items() if hasattr(module, n)})


def _import_real() -> ModuleType | None:
    failures = []
    for attempt in (_real.import_installed, _real.import_vendored):
        try:
            if real := attempt():
                return real
        except Exception as failure:
            failures.append(failure)
    # An engine has other kernels for when DeepGEMM is broken, and Kiln alone would not replace all.
    if failures and _engines.is_running():
        raise failures[0]
    for error in failures:
        log.warning("Kiln stands alone, because the real DeepGEMM does not import: %s", error)
    return None


def _say_active(real: ModuleType | None) -> None:
    line = f"Kiln {kiln.__version__} is active, with its daemon at {kiln.default_client().socket}; "
    if real:
        line += f"DeepGEMM {getattr(real, '__version__', '')} takes what it does not serve"
    else:
        line += "no DeepGEMM takes what it does not serve"
    # Logging shows nothing below a warning unless the program has asked it to.
    print(line, file=sys.stderr)


def install() -> None:
    """Ends the import of the stand-in's `deep_gemm`."""
    if is_disabled():
        if _real.import_installed() is None:
            raise ModuleNotFoundError(f"No module named {_real.NAME!r}", name=_real.NAME)
        return
    real = _import_real()
    if real:
        _take_over(real)
    else:
        vars(sys.modules[_real.NAME]).update(_own_names())
    vars(sys.modules[_real.NAME])["forwarded_calls"] = forwarded_calls
    _say_active(real)
