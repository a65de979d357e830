"""Cuts rows into chunks, so that the temporary arrays of each are small."""

_CHUNK_ELEMENTS = 2**22


def chunks(rows: int, width: int, elements: int = _CHUNK_ELEMENTS) -> list[slice]:
    """Return slices that cover `rows` rows of this width, each with about `elements` values."""
    step = max(elements // max(width, 1), 1)
    return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]
