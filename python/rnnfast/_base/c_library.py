"""Finds the C library and its headers, which are installed beside the extension."""

from __future__ import annotations

import sys
from pathlib import Path

from rnnfast import _core


def get_include() -> str:
    """Return the folder of the C and C++ headers, for a compiler's `-I`.

    Returns
    -------
    str
        The folder that holds `rnnfast/rnnfast.h`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import rnnfast as rf
    >>> Path(rf.get_include(), "rnnfast", "rnnfast.h").is_file()
    True
    """
    return str(Path(_core.__file__).with_name("include"))


def get_library() -> str:
    """Return the shared library that runs saved layers from C or C++. It needs no Python.

    Returns
    -------
    str
        The library's path, to link with or to load.

    Examples
    --------
    >>> import ctypes
    >>> import rnnfast as rf
    >>> hasattr(ctypes.CDLL(rf.get_library()), "rnnfast_run")
    True
    """
    suffix = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")
    return str(Path(_core.__file__).with_name("lib") / f"librnnfast.{suffix}")
