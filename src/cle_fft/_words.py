"""Phrases that the command line and the widgets share."""

from collections.abc import Iterable


def explained(error: BaseException) -> str:
    is_ours = isinstance(error, ValueError | TypeError | OSError | MemoryError | RuntimeError)
    return str(error) if is_ours and str(error) else f"{type(error).__name__}: {error}"


def crossed(values: Iterable[float | None]) -> str:
    """Write a shape or a voxel size, as in 0.3x?x0.1."""
    return "x".join("?" if one is None else f"{one:.{9 if one % 1 == 0 else 4}g}" for one in values)
