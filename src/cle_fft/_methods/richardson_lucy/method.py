"""Richardson-Lucy from start to stop: on a whole image, and as a method for tiles."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyopencl.array as cl_array

from cle_fft import _checks
from cle_fft._blur import reach
from cle_fft._blur.blur import BYTES_PER_VOXEL, blending_bytes_per_voxel
from cle_fft._blur.traits import traits_of
from cle_fft._blur.varying import DepthVaryingPsf, Psf, for_window, if_varying, typical
from cle_fft._device import views
from cle_fft._device.context import current_device
from cle_fft._device.inputs import AnyArray, as_array
from cle_fft._device.outputs import moved_to_host
from cle_fft._device.warn import warn
from cle_fft._engines.cache import within_memory
from cle_fft._methods.data import Data
from cle_fft._methods.interface import Amount, Record, Result, Survey, Tile, Watcher
from cle_fft._methods.richardson_lucy.solver import Run, Settings, Solver, cached_solver, grids
from cle_fft._methods.stopping import Count, bands_of, choose_count


def early_count(
    image: AnyArray,
    psf: AnyArray | DepthVaryingPsf,
    settings: Settings,
    mask: object,
    watch: Watcher,
) -> Count | None:
    """Return the given count, or that of a large image's brightest band, which costs far less.

    Without one, `search_count` has to run on the whole image, or to say what is wrong with it.
    """
    if settings.num_iterations is not None:
        return Count(settings.num_iterations)
    device, boxes = current_device(), bands_of(image.shape, psf.shape)
    if not boxes:
        return None
    _checks.require_real(image, "image")
    bands = [(views.sliced(image, box), None) for box in boxes]
    if mask is not None:
        marks = as_array(device, mask, "mask")
        _checks.require_fitting_mask(marks.shape, image.shape)
        marks = views.broadcast(marks, image.shape)
        bands = [(views.sliced(image, box), views.sliced(marks, box)) for box in boxes]
    with cached_solver(device, psf, bands[0][0].shape, settings, accelerate=True) as solver:
        lights = [solver.intake.light(*band, solver.estimate) for band in bands]
        if any(one.non_finite for one in lights) or not any(one.mean for one in lights):
            return None
        band, band_mask = bands[int(np.argmax([one.mean for one in lights]))]
        return search_count(solver, solver.take(band, settings, band_mask), settings, watch)


def search_count(solver: Solver, data: Data, settings: Settings, watch: Watcher) -> Count:
    """Iterate with some voxels held out, until they are no longer predicted much better."""

    def errors(run: Run) -> Iterator[float]:
        history: list[float] = []
        while True:
            run.iterate()
            history.append(run.held_out_error())
            watch(run, history)
            yield history[-1]

    search = Run(solver, data, settings, hold_out=True)
    return choose_count(errors(search), solver.blur.traits, settings.max_iterations)


def run_count(
    solver: Solver, data: Data, settings: Settings, count: Count, watch: Watcher
) -> cl_array.Array:
    """Start afresh on all voxels. Going on from a search would leave a speckle at each held out."""
    run = Run(solver, data, settings)
    for _ in range(count.iterations):
        run.iterate()
        watch(run, count.history)
    return run.finish()


def fixed_count(
    image: AnyArray, psf: AnyArray, settings: Settings, destination: Any, *, accelerate: bool
) -> Any:
    """Do what the cle operation does, for arrays whose shapes are checked."""
    device, settings = current_device(), settings.checked()

    def attempt() -> Any:
        with cached_solver(device, psf, image.shape, settings, accelerate=accelerate) as solver:
            return solver.solve(image, settings, destination)

    return within_memory(device, [4 * image.size], attempt)


@dataclass(frozen=True, eq=False)
class RichardsonLucyMethod:
    """Accelerated Richardson-Lucy as a `Method`. Tiles share the number of iterations."""

    kernel: np.ndarray
    settings: Settings
    halo: tuple[int, ...]
    # The user's, or else the shared one.
    num_iterations: int | None
    varying: DepthVaryingPsf | None = None

    @classmethod
    def of(cls, psf: object, settings: Settings) -> Self:
        """Check everything that a lazy run would otherwise complain of much later."""
        kernel = _checks.finite_kernel(typical(psf), "psf")
        _checks.require_real(kernel, "psf")
        kernel = kernel.clip(0)
        if not kernel.any():
            raise ValueError(_checks.EMPTY_PSF)
        settings = settings.checked()
        for message in traits_of(kernel).warnings:
            warn(message)
        kernel = reach.cropped(kernel, reach.reaches(kernel, reach.FAINT_SHARE))
        count = settings.num_iterations
        return cls(
            kernel, settings, reach.deconvolution_halo(kernel, count or 0), count, if_varying(psf)
        )

    @property
    def needs_sample(self) -> bool:
        return self.settings.background > 0

    @property
    def parameters(self) -> Record:
        return {
            "command": "deconvolve",
            "iterations": self.settings.num_iterations,
            "regularization": self.settings.regularization,
            "background": self.settings.background,
        }

    @property
    def revision(self) -> int:
        """The first had another model of the background."""
        return 2 if self.settings.background else 1

    @property
    def revision_in_tiles(self) -> int:
        """The first had narrower halos for high counts."""
        is_widened = (self.num_iterations or 0) > reach.NARROWEST_HALO_ITERATIONS
        return 2 if is_widened else self.revision

    def nbytes(self, grid_voxels: Amount) -> Amount:
        own = grids(accelerate=True, regularize=self.settings.regularization > 0).values()
        blur = BYTES_PER_VOXEL + blending_bytes_per_voxel(self.varying)
        return (blur + sum(dtype.itemsize for dtype in own)) * grid_voxels

    def choose_shared(self, survey: Survey[Self]) -> Record:
        if self.num_iterations is not None:
            return Count(self.num_iterations).record
        # A lone tile finds its own count as it runs.
        return {} if survey.tiles == 1 else self.median_count(survey).record

    def median_count(self, survey: Survey[Any]) -> Count:
        """Let a few typical tiles stop by themselves."""
        counts = sorted(survey.probe(RichardsonLucyMethod.count_for))
        median = counts[len(counts) // 2]
        for message in median.warnings:
            warn(message)
        return median

    def with_shared(self, shared: Record) -> Self:
        if not shared or shared["iterations"] == self.num_iterations:
            return self
        count = shared["iterations"]
        halo = reach.deconvolution_halo(self.kernel, count)
        return dataclasses.replace(self, halo=halo, num_iterations=count)

    def count_for(self, tile: Tile, watch: Watcher) -> Count:
        if count := early_count(tile.image, self._psf_for(tile), self.settings, tile.mask, watch):
            return count
        with self._solver_for(tile) as solver:
            data = solver.take(tile.image, self.settings, tile.mask, tile.sample)
            return search_count(solver, data, self.settings, watch)

    def run(self, tile: Tile, watch: Watcher) -> Result:
        chooses = self.num_iterations is None
        if not chooses and tile.mask is not None and not tile.mask.any():
            return Result(np.zeros(tile.image[tile.core].shape, np.float32), {})
        settings = self.settings._replace(num_iterations=self.num_iterations)
        count = early_count(tile.image, self._psf_for(tile), settings, tile.mask, watch)
        with self._solver_for(tile) as solver:
            data = solver.take(tile.image, settings, tile.mask, tile.sample)
            count = count or search_count(solver, data, settings, watch)
            image = moved_to_host(current_device(), run_count(solver, data, settings, count, watch))
        record = count.record if chooses else {}
        return Result(image[tile.core], record, data.warnings + count.warnings)

    def summary(self, shared: Record, tiles: Sequence[Record]) -> Record:
        return shared or next(filter(None, tiles), {})

    def _psf_for(self, tile: Tile) -> Psf:
        return for_window(self.kernel, self.varying, tile.window)

    def _solver_for(self, tile: Tile) -> contextlib.AbstractContextManager[Solver]:
        psf, shape = self._psf_for(tile), tile.image.shape
        return cached_solver(current_device(), psf, shape, self.settings, accelerate=True)
