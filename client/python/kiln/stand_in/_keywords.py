"""Refuses the keywords of DeepGEMM that ask for more than Kiln does."""

from typing import Any, TypeAlias

from kiln import UnsupportedError

Recipe: TypeAlias = tuple[int, ...] | None

# They change the result only when they are set.
_OPTIONAL = ("alpha", "epilogue", "enable_overlap", "signal", "use_128x4_sfd_layout")


def check_recipes(recipe: Recipe, recipe_a: Recipe, recipe_b: Recipe) -> None:
    for name, given, ours in (
        ("recipe", recipe, (1, 128, 128)),
        ("recipe_a", recipe_a, (1, 128)),
        ("recipe_b", recipe_b, (128, 128)),
    ):
        if given is not None and tuple(given) != ours:
            raise UnsupportedError(f"{name} must be {ours}, but is {given}")


def check_unknown(keywords: dict[str, Any]) -> None:
    """Refuses every keyword that Kiln does not know to leave the result alone."""
    for name, value in keywords.items():
        switched_off = name in _OPTIONAL and (value is None or value is False)
        if name != "max_block_n" and not switched_off:
            raise UnsupportedError(f"Kiln does not implement the keyword {name}")
