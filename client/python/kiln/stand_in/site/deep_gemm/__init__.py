"""Kiln under DeepGEMM's names.

Where a real DeepGEMM is installed, importing this yields that package, with Kiln behind some of its
functions. Only where there is none does this module, with its `utils`, stay in place.
"""

from typing import Any

from kiln.stand_in import _install

# The release whose interface this follows.
__version__ = "2.6.1+kiln"


def __getattr__(name: str) -> Any:
    return _install.placeholder(name)


_install.install()
