"""Richardson-Lucy from start to stop."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cle_fft._blur import reach
from cle_fft._blur.blur import BYTES_PER_VOXEL, blending_bytes_per_voxel
from cle_fft._blur.traits import traits_of
from cle_fft._blur.varying import Psf, for_window, if_varying, typical
from cle_fft._device import views
from cle_fft._device.context import current_device
from cle_fft._device.outputs import moved_to_host
from cle_fft._methods.data import Data
from cle_fft._methods.interface import Amount, Method, Survey, TileResult, Watcher
from cle_fft._methods.richardson_lucy.matching import (
    alike_sets,
    has_haze,
    matched_counts,
    thumbnails,
)
from cle_fft._methods.richardson_lucy.solver import (
    RichardsonLucyRun,
    RichardsonLucySolver,
    Settings,
    cached_solver,
)
from cle_fft._methods.richardson_lucy.stopping import Count, bands_of, choose_count
from cle_fft._model.records import ChannelRecord
from cle_fft._model.tile import Tile
from cle_fft.notes import Note, tell


@dataclass(frozen=True, eq=False, kw_only=True)
class RichardsonLucyMethod(Method):
    """Accelerated Richardson-Lucy. Tiles share the number of iterations."""

    settings: Settings

    option_names = Settings._fields
    takes_batches = clips_negatives = True

    @classmethod
    def of(cls, psf: Psf, *options: Any) -> Self:
        kernel, settings = typical(psf).clip(0), Settings(*options)
        tell(*traits_of(kernel).notes)
        kernel, count = reach.without_faint_rim(kernel), settings.iterations
        halo = reach.deconvolution_halo(kernel, count or 0)
        return cls(kernel, halo, if_varying(psf), count, settings=settings)

    @property
    def needs_sample(self) -> bool:
        return self.settings.background > 0

    def nbytes(self, grid_voxels: Amount) -> Amount:
        own = 8 + 2 * (self.settings.regularization > 0)
        return (BYTES_PER_VOXEL + blending_bytes_per_voxel(self.varying) + own) * grid_voxels

    def choose_shared(self, survey: Survey[Self]) -> ChannelRecord:
        if self.iterations is not None:
            return Count(self.iterations).record
        # A lone tile finds its own count as it runs.
        return {} if survey.tiles == 1 else median_count(survey).record

    @classmethod
    def choose_for_channels(
        cls, channels: Sequence[tuple[Self, Survey[Self]]]
    ) -> list[ChannelRecord]:
        """Hazy channels of one specimen get counts that keep their ratio."""
        searching = [(method, survey) for method, survey in channels if not method.iterations]
        hazy = [survey for method, survey in searching if has_haze(method.kernel)]
        chosen: dict[int, ChannelRecord] = {}
        if len(hazy) > 1:
            for numbers in alike_sets([each.probe_beside(hazy[0], _thumbnails) for each in hazy]):
                surveys = [hazy[number] for number in numbers]
                chosen.update(zip(map(id, surveys), _matched(surveys), strict=True))
        return [
            chosen.get(id(survey)) or method.choose_shared(survey) for method, survey in channels
        ]

    def with_shared(self, shared: ChannelRecord) -> Self:
        if not shared or (count := shared["iterations"]) == self.iterations:
            return self
        halo = reach.deconvolution_halo(self.kernel, count)
        return dataclasses.replace(self, halo=halo, iterations=count)

    def count_for(self, tile: Tile, watch: Watcher) -> Count:
        psf = for_window(self.kernel, self.varying, tile.window)
        if count := self._count_of_a_band(tile, psf, watch):
            return count
        with cached_solver(psf, tile.image.shape, self.settings) as solver:
            data = solver.take(tile.image, self.settings, tile.mask, tile.sample)
            return self._search(solver, data, watch)

    def run(self, tile: Tile, watch: Watcher) -> TileResult:
        settings, psf = self.settings, for_window(self.kernel, self.varying, tile.window)
        if self.iterations and tile.mask is not None and not tile.mask.any():
            return TileResult(np.zeros(tile.image.shape, np.float32)[..., *tile.core], {})
        count = Count(self.iterations) if self.iterations else None
        count = count or self._count_of_a_band(tile, psf, watch)
        with cached_solver(psf, tile.image.shape, settings) as solver:
            data = solver.take(tile.image, settings, tile.mask, tile.sample)
            tell(*data.notes)
            count = count or self._search(solver, data, watch)
            # Going on from the search would leave a speckle at each voxel that was held out.
            run = RichardsonLucyRun(solver, data, settings)
            for _ in range(count.iterations):
                run.iterate()
                watch(run, count.history)
            image: Any = run.finish()
        _tell_of_cap(count)
        if isinstance(tile.image, np.ndarray):
            image = moved_to_host(current_device(), image)[..., *tile.core]
        return TileResult(image, {} if self.iterations else count.record)

    def totals_for(self, tile: Tile, watch: Watcher, count: int) -> np.ndarray:
        """Return the result's light after each iteration, over the image's."""
        psf, means = for_window(self.kernel, self.varying, tile.window), []
        with cached_solver(psf, tile.image.shape, self.settings) as solver:
            data = solver.take(tile.image, self.settings, tile.mask, tile.sample)
            run = RichardsonLucyRun(solver, data, self.settings)
            for _ in range(count):
                run.iterate()
                watch(run, ())
                summary = solver.blur.summariser.update(run.estimate(), solver.blur.frames)
                means.append(summary.totals().mean)
        light = tile.image.mean(dtype=float, where=True if tile.mask is None else tile.mask)
        return np.array(means) / (light - self.settings.background or 1)

    def _count_of_a_band(self, tile: Tile, psf: Psf, watch: Watcher) -> Count | None:
        """Return that of a large image's brightest band, which costs far less than the whole's."""
        bands = [
            (views.sliced(tile.image, box), None if tile.mask is None else tile.mask[box])
            for box in bands_of(tile.image.shape, psf.shape)
        ]
        if not bands:
            return None
        with cached_solver(psf, bands[0][0].shape, self.settings) as solver:
            lights = [solver.intake.light(*band, solver.estimate) for band in bands]
            # The whole image then has to say what is wrong with it.
            if any(light.non_finite for light in lights) or not any(light.mean for light in lights):
                return None
            band, mask = bands[int(np.argmax([light.mean for light in lights]))]
            return self._search(solver, solver.take(band, self.settings, mask), watch)

    def _search(self, solver: RichardsonLucySolver, data: Data, watch: Watcher) -> Count:
        """Iterate with some voxels held out, until they are no longer predicted much better."""

        def errors(run: RichardsonLucyRun) -> Iterator[float]:
            history: list[float] = []
            while True:
                run.iterate()
                history.append(run.held_out_error())
                watch(run, history)
                yield history[-1]

        search = RichardsonLucyRun(solver, data, self.settings, hold_out=True)
        return choose_count(errors(search), solver.blur.traits, self.settings.max_iterations)


def median_count(survey: Survey[Any]) -> Count:
    """Let a few typical tiles stop by themselves."""
    counts = sorted(survey.probe(RichardsonLucyMethod.count_for))
    _tell_of_cap(median := counts[len(counts) // 2])
    return median


def _thumbnails(_method: RichardsonLucyMethod, tile: Tile, _watch: Watcher) -> np.ndarray:
    return thumbnails(tile)


def _matched(surveys: Sequence[Survey[Any]]) -> list[ChannelRecord]:
    counts = [median_count(survey) for survey in surveys]
    totals = [
        survey.probe_beside(
            surveys[0], functools.partial(RichardsonLucyMethod.totals_for, count=count.iterations)
        )
        for survey, count in zip(surveys, counts, strict=True)
    ]
    return [
        (own if n == own.iterations else Count(n, "matched", own.history[: n - 1])).record
        for own, n in zip(counts, matched_counts(totals), strict=True)
    ]


def _tell_of_cap(count: Count) -> None:
    text = (
        "The fit was still improving at the cap of {cap} iterations, as it does on data with very "
        "little noise. For more, choose the number of iterations yourself."
    )
    if count.stop_reason == "cap":
        tell(Note("iteration_cap", text, cap=count.iterations))
