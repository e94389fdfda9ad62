"""Align embeddings that are too big for memory."""

import lazy_loader

from bigalign.version import __version__ as __version__

# The public names are listed in __init__.pyi. Each is imported on first use, so that
# `bigalign --help` doesn't wait for NumPy and Dask.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "open"]  # `import *` must not shadow the builtin.


def __dir__() -> list[str]:
    return list(_names)
