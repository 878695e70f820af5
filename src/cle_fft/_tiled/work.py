"""What is done to one tile. These objects travel to dask's workers."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cle_fft import _checks
from cle_fft._deconvolve.loop import Deconvolved, Settings, Watcher, restore, unwatched
from cle_fft._device.context import current_device
from cle_fft._device.inputs import on_host, require_numbers
from cle_fft._device.memory import comfortable_bytes
from cle_fft._engines.cache import dedicated
from cle_fft._operations import convolve_fft
from cle_fft._richardson_lucy.plan import checked_regularization
from cle_fft._tiled import reach
from cle_fft._tiled.layout import Layout, layout_with_core, layout_within

# The input as read and as floats, and the result on the device and on the host.
_WINDOW_COPIES = 4
_ENGINE_GRIDS = 2.4
_device_turn = threading.Lock()


@dataclass(frozen=True, eq=False)
class Convolve:
    kernel: np.ndarray
    halo: tuple[int, ...]
    correlate: bool
    extend_edges: bool

    @classmethod
    def of(cls, kernel: Any, *, correlate: bool, extend_edges: bool) -> "Convolve":
        kernel = _host_kernel(kernel, "kernel")
        radii = reach.reaches(np.abs(kernel), reach.NEGLIGIBLE_SHARE)
        return cls(reach.cropped(kernel, radii), tuple(radii), correlate, extend_edges)

    def nbytes(self, window_voxels: Any, grid_voxels: Any) -> Any:
        return 4 * (_WINDOW_COPIES * window_voxels + _ENGINE_GRIDS * grid_voxels)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        with _own_device():
            return convolve_fft(frame, self.kernel, None, self.correlate, self.extend_edges).get()


@dataclass(frozen=True, eq=False)
class Deconvolve:
    kernel: np.ndarray
    halo: tuple[int, ...]
    settings: Settings
    watch: Watcher = unwatched

    @classmethod
    def of(cls, psf: Any, settings: Settings) -> "Deconvolve":
        """Check everything that a lazy run would otherwise complain of much later."""
        psf = _host_kernel(psf, "psf")
        _checks.require_real(psf, "psf")
        psf = psf.clip(0)
        if not psf.any():
            raise ValueError(_checks.EMPTY_PSF)
        checked_regularization(settings.regularization)
        _checks.non_negative(settings.background, "background")
        psf = reach.cropped(psf, reach.reaches(psf, reach.FAINT_SHARE))
        if settings.num_iterations is not None:
            settings = settings._replace(
                num_iterations=_checks.iteration_count(settings.num_iterations)
            )
        return cls(psf, reach.deconvolution_halo(psf, settings.num_iterations or 0), settings)

    def counting(self, num_iterations: int) -> "Deconvolve":
        """Keep the halo, since the tiles are laid out by now."""
        return dataclasses.replace(
            self, settings=self.settings._replace(num_iterations=num_iterations)
        )

    def nbytes(self, window_voxels: Any, grid_voxels: Any) -> Any:
        grids = _ENGINE_GRIDS + 3 + 0.5 * (self.settings.regularization > 0)
        return 4 * (_WINDOW_COPIES * window_voxels + grids * grid_voxels)

    def run(self, frame: np.ndarray, mask: np.ndarray | None = None) -> Deconvolved:
        with _own_device():
            return restore(frame, self.kernel, self.settings, mask, self.watch)

    def __call__(self, frame: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        if mask is not None and not mask.any():
            return np.zeros(frame.shape, np.float32)
        return self.run(frame, mask).image


Work = Convolve | Deconvolve


def layout_for(
    shape: tuple[int, ...], work: Work, tile_shape: Any = None, memory: Any = None
) -> Layout:
    if tile_shape is None:
        budget = default_budget() if memory is None else _checks.byte_count(memory, "memory")
        return layout_within(shape, work, budget)
    if memory is not None:
        raise ValueError("Both the tile shape and the memory set the size of a tile. Give one.")
    return layout_with_core(shape, work, tile_shape)


def default_budget() -> int:
    return comfortable_bytes(current_device())


@contextlib.contextmanager
def _own_device() -> Iterator[None]:
    with _device_turn, dedicated():
        yield


def _host_kernel(value: Any, name: str) -> np.ndarray:
    kernel = on_host(value, name)
    require_numbers(kernel, name)
    _checks.require_image_dimensions(kernel, name)
    kernel = kernel.astype(np.complex64 if kernel.dtype.kind == "c" else np.float32)
    non_finite = np.count_nonzero(~np.isfinite(kernel))
    if non_finite:
        raise ValueError(
            f"{name} has {non_finite} values that are NaN or infinite as float32. Set them to zero."
        )
    return kernel
