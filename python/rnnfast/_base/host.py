"""Recognises arrays in GPU memory, so that code for the CPU can refuse them or copy them over."""

import sys
from typing import Any


def gpu_library_name(value: object) -> str | None:
    """Return "cupy" or "torch" for an array in GPU memory, or None. Neither is imported."""
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        return "torch" if value.is_cuda else None  # type: ignore[attr-defined]
    return "cupy" if isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())) else None


def to_host(value: Any) -> Any:
    """Copy an array out of GPU memory, once it is ready. Anything else is returned as it is."""
    library = gpu_library_name(value)
    if library is None:
        return value
    return value.get() if library == "cupy" else value.detach().cpu()
