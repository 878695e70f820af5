"""Reading and writing one image or z stack as TIFF."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from cle_fft.io._outputs import appearing_when_complete

# tifffile's codes for a stack axis that the file does not label.
_SPATIAL_AXES = set("ZYX" + "QI")
_AXIS_NAMES = {"C": "channels", "S": "colour samples", "T": "time points"}


def read_stack(path: Path) -> np.ndarray:
    """Return the file's first image as (y, x) or (z, y, x)."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. Check the name.")
    try:
        with _damage_as_errors(), tifffile.TiffFile(path) as file:
            series = file.series[0]
            axes, image = series.axes, series.asarray()
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # A damaged file can make a decoder raise anything.
        raise ValueError(
            f"{path} cannot be read as a TIFF ({error}). Check that it is complete."
        ) from error
    for code, length in zip(axes, image.shape, strict=True):
        if length > 1 and code not in _SPATIAL_AXES:
            raise ValueError(
                f"{path} has {length} {_AXIS_NAMES.get(code, f'entries along {code}')} "
                f"(axes {axes}), which must not be mixed. Save each as a file of its own."
            )
    image = image.reshape([n for n in image.shape[:-2] if n > 1] + list(image.shape[-2:]))
    if image.ndim > 3:
        raise ValueError(f"{path} has shape {image.shape}. Save each stack as a file of its own.")
    return image


def write_stack(path: Path, image: np.ndarray, parameters: Mapping[str, Any]) -> None:
    """Write grey planes, with `parameters` in the description."""
    with appearing_when_complete(path) as partial:
        metadata = {"axes": "ZYX"[-image.ndim :], "cle_fft": dict(parameters)}
        tifffile.imwrite(partial, image, photometric="minisblack", metadata=metadata)


class _Recorder(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


@contextlib.contextmanager
def _damage_as_errors() -> Iterator[None]:
    """tifffile only logs that a file breaks off, and returns the planes before that."""
    recorder = _Recorder()
    tifffile.logger().addHandler(recorder)
    try:
        yield
    finally:
        tifffile.logger().removeHandler(recorder)
    if recorder.messages:
        raise ValueError(recorder.messages[0])
