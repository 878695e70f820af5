"""The options of files and hardware, which all operations share."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from cle_fft import _checks
from cle_fft._batch.channels import channel_words
from cle_fft._batch.report.naming import check_report_name
from cle_fft._io.formats import SUFFIXES, checked_zarr_version
from cle_fft._io.numbered import checked_sequence
from cle_fft._words import Message, list_options

DTYPES = ("float32", "uint16", "int16", "uint8")
_Checked = TypeVar("_Checked")


@dataclass(init=False)
class Options:
    """Has a checked value for each flag, under its name."""

    format: str | None
    zarr_version: str | None
    sequence: str | None
    dtype: np.dtype
    axes: str | None
    position: tuple[int, ...] | None
    channel: tuple[str, ...] | None
    overwrite: bool
    resume: bool
    dry_run: bool
    report: Path | None
    device: str | None
    memory: int | None
    tile_shape: tuple[int, ...] | None
    workers: int | None
    scheduler: str | None

    def __init__(
        self,
        *,
        format: str | None = None,
        zarr_version: str | None = None,
        sequence: str | None = None,
        dtype: DTypeLike = "float32",
        axes: str | None = None,
        position: int | Iterable[int] | None = None,
        channel: int | str | Iterable[int | str] | None = None,
        overwrite: bool = False,
        resume: bool = False,
        dry_run: bool = False,
        report: str | os.PathLike[str] | None = None,
        device: int | str | None = None,
        memory: int | str | None = None,
        tile_shape: Iterable[int] | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
    ) -> None:
        self.format = format and _one_of(SUFFIXES, format, "format")
        self.zarr_version = checked_zarr_version(zarr_version, self.format or "ome-zarr")
        self.sequence = None if sequence is None else checked_sequence(sequence)
        self.dtype = np.dtype(_one_of(DTYPES, np.dtype(dtype).name, "dtype"))
        self.axes = axes and str(axes).upper()
        self.position = _if_given(_checks.integers, position, "position")
        self.channel = None if channel is None else channel_words(channel)
        self.overwrite, self.resume, self.dry_run = bool(overwrite), bool(resume), bool(dry_run)
        self.report = None if report is None else Path(report)
        self.device = None if device is None else str(device)
        self.memory = _if_given(_checks.byte_count, memory, "memory")
        self.tile_shape = _if_given(_checks.integers, tile_shape, "tile_shape")
        self.workers = _if_given(_checks.iteration_count, workers, "workers")
        self.scheduler = scheduler
        if self.report:
            check_report_name(self.report)
        if self.memory and self.tile_shape:
            raise ValueError(
                Message("Both {tile_shape} and {memory} set the size of a tile. Give one.")
            )
        if scheduler and (workers or self.device):
            raise ValueError(
                Message(
                    "The workers of {scheduler} are already running, each on its own device. "
                    "Drop {workers} and {device}."
                )
            )


def checked(check: Callable[[Any, str], _Checked], value: object, option: str) -> _Checked:
    """Run one of `_checks`, whose errors start with the name, so that front ends can reword it."""
    try:
        return check(value, "")
    except (ValueError, TypeError) as error:
        message = Message("{option}{problem}", option=list_options(option), problem=str(error))
        raise type(error)(message) from None


def _if_given(check: Callable[[Any, str], _Checked], value: object, option: str) -> _Checked | None:
    return None if value is None else checked(check, value, option)


def _one_of(choices: Iterable[str], value: str, option: str) -> str:
    if value not in choices:
        raise ValueError(
            Message(
                "{option} is {value!r}. Choose among {choices}.",
                option=list_options(option),
                value=value,
                choices=", ".join(choices),
            )
        )
    return value
