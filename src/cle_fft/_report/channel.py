"""What the page says and shows of one channel of one stack."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cle_fft._blur.varying import for_window
from cle_fft._camera.model import Camera, camera_from, measured, sample_of
from cle_fft._methods.adaptive.method import AdaptiveMethod, crop_to_field
from cle_fft._methods.interface import unwatched
from cle_fft._methods.richardson_lucy.method import RichardsonLucyMethod
from cle_fft._methods.richardson_lucy.trials import held_out_errors
from cle_fft._model.lazy import Box
from cle_fft._model.records import ChannelRecord, of_channel
from cle_fft._model.stack import Stack
from cle_fft._model.tile import Tile, box_around
from cle_fft._pipeline.deskew import Scan, deskew
from cle_fft._pipeline.job import Job
from cle_fft._pipeline.releases import FIRST, SECOND, release_of
from cle_fft._psf.choice import nominal
from cle_fft._psf.skew import unskewed, upright_sizes
from cle_fft._psf.widths import brightest, widths_in_words
from cle_fft._report import methods
from cle_fft._report.pictures import Curve, Figure, Painter, curve, number
from cle_fft._report.region import Volume, point_of_interest
from cle_fft._report.sampling import sampling_in_words
from cle_fft._report.verdict import Verdict, faults_in, judge, judged_sides, no_verdict, trimmed
from cle_fft.notes import message_of
from cle_fft.options import MAX_ITERATIONS

_MAX_SIDE, _MIN_SIDE = 320, 32
# A channel's pictures have about so many squares of the side, and need so many bytes for a pixel.
_SQUARES, _MIN_BYTES_PER_PIXEL = 6, 0.55
_KERNEL_SIDE = 41
_MASKED = {
    "hot": "hot",
    "dead": "dead",
    "saturated": "saturated",
    "nan": "NaN",
    "wedge": "in wedges",
    "given": "by your mask",
}
_STOPS = {
    "minimum": "the held-out error had passed its minimum",
    "plateau": "further ones gained little",
    "cap": "the cap, while it was still improving",
    "fixed": "as given",
    "matched": "so that it keeps its ratio to another channel",
}

# By the record's misfit.
_FITS = (
    (1.3, "the PSF and the camera explain the image"),
    (3, "a little is unexplained, and was not turned into structure"),
    (math.inf, "much is unexplained, so the run sharpened less. A measured PSF would do better"),
)
_SKEW = (
    "{:g} degrees. Before and After are deskewed. The PSF and the residual are in the raw planes, "
    "where the region was processed again for the verdict."
)
_FLAWS = (("flicker", "flicker of {:.1%}"), ("jitter", "jitter of {:.2f} pixels"))


class Room(NamedTuple):
    """The bytes that a channel may take: for pictures in the page, and in memory."""

    pictures: float
    memory: int


@dataclass
class Entry:
    """A channel on the page."""

    name: str
    method: methods.ChannelMethod
    facts: dict[str, str] = field(default_factory=dict)
    panels: list[Figure] = field(default_factory=list)
    curve: Curve | None = None
    # What the run found wrong with the whole channel, and what the page makes of its region.
    faults: list[Verdict] = field(default_factory=list)
    verdict: Verdict | None = None
    is_copy: bool = False
    is_blank: bool = False
    is_undersampled: bool = False
    is_capped: bool = False

    @property
    def verdicts(self) -> list[Verdict]:
        """That a faulty image fits its result says nothing for it."""
        verdict, titles = self.verdict, [fault.title for fault in self.faults]
        if not verdict or verdict.title in titles or (titles and verdict.level != "doubtful"):
            return self.faults
        return [*self.faults, verdict]


def entry_for(
    job: Job, part: int, output: Stack, history: list[float], room: Room, *, knew_direction: bool
) -> Entry:
    """Whatever goes wrong, the entry keeps what it has by then, and says so."""
    channel = _Channel(job, part, output, room, knew_direction)
    try:
        channel.describe(history)
    except Exception as error:
        text = f"This channel could not be examined; its result is unharmed. {message_of(error)}"
        channel.entry.verdict = no_verdict(text)
    return channel.entry


class _Channel:
    """Fills an entry from the image, the result and the record."""

    def __init__(
        self, job: Job, part: int, output: Stack, room: Room, knew_direction: bool
    ) -> None:
        self._part, self._room = job.parts[part], room
        self._kernel, self._method = job.kernel_of(self._part), self._part.method
        self._stack, index = job.stacks[self._part.stack], self._part.channel
        self._channel, self._has_mask = self._stack.channels[index], self._part.mask is not None
        self._image, self._result = Volume(self._stack, index), Volume(output, index)
        self._counted = Volume(self._stack, index, self._part.mask)
        self._summary = of_channel(output.record, index)
        if self._summary.get("aberrations"):
            self._method = self._method.with_shared(self._summary)
        settings = getattr(self._method, "settings", None)
        self._given = {name: getattr(settings, name, None) for name in ("background", "gain")}
        if self._given["gain"] != self._summary.get("gain"):
            self._given["gain"] = None  # The noise contradicted it.
        self._deconvolves = settings is not None
        # A deskewed result is shown beside the deskewed image, and judged in the raw planes.
        self._is_skewed = job.setups[self._part.stack].is_skewed
        if self._is_skewed:
            self._image = Volume(deskew(self._stack), index)
        self._voxel_size = (None, *self._image.stack.voxel_size_um)[-3:]
        side = math.sqrt(max(room.pictures, 0) / _SQUARES / _MIN_BYTES_PER_PIXEL)
        self._side = min(int(side), _MAX_SIDE)
        self._bytes_per_pixel = room.pictures / _SQUARES / max(self._side, 1) ** 2
        self._painter = Painter(self._voxel_size, self._bytes_per_pixel)

        in_file, _, own_name = self._part.group.partition(" ")
        name = f"Channel {in_file}" + (f" ({own_name})" if own_name else "")
        self._role = "PSF" if self._deconvolves else "kernel"
        description, times = self._kernel.description, self._stack.lengths["T"]
        assumed = methods.assumptions(
            description, self._channel, job.options, knew_direction=knew_direction
        )
        self._psf_text = methods.psf_in_words(description, self._role, assumed)
        self._psf_text += methods.pupil_in_words(description, self._summary)
        is_blank = len(self._summary.get("blank_times", ())) == times
        # What was estimated from nothing has no place in the methods' ranges.
        found = ChannelRecord() if is_blank else self._summary
        method = methods.channel_method(name, self._psf_text, self._given, found)
        self.entry = Entry(name, method, faults=faults_in(self._summary, times), is_blank=is_blank)
        self._was_inspected = release_of(output.record) not in (FIRST, SECOND)

    def describe(self, history: list[float]) -> None:
        point = shown = point_of_interest(
            self._counted, self._counted if self._is_skewed else self._result
        )
        if self._is_skewed:
            shown = Scan(self._stack).nearest_voxel(point)
        entry, psf = self.entry, self._psf_at(point[0])
        if self._kernel.is_copy:
            entry.method = methods.ChannelMethod(f"{entry.name} was copied unchanged.")
            text = "No PSF of fluorescence describes it, so it is copied unchanged."
            title = self._kernel.origin.partition(",")[0].capitalize()
            entry.verdict, entry.is_copy = Verdict("unknown", title, text), True
            self._draw_image(shown, {"Unchanged": (self._image, None)})
            return
        level = self._summary.get("background", self._given.get("background"))
        black = 0 if self._deconvolves else None
        volumes = {"Before": (self._image, level or black), "After": (self._result, black)}
        self._draw_image(shown, volumes)
        if self._is_skewed:
            entry.facts["Skew"] = _SKEW.format(self._stack.skew_degrees)
            self._painter = Painter(upright_sizes(self._stack), self._bytes_per_pixel)
        self._draw_kernel(psf)
        if not self._deconvolves or entry.is_blank:
            return
        if self._summary.get("stop_reason") == "unchanged":
            entry.method = methods.ChannelMethod(f"{entry.name} was passed on unchanged.")
            text = (
                "The image is deconvolved already, so a second deconvolution has nothing to gain."
            )
            entry.verdict = Verdict("unknown", "Passed on unchanged", text)
            return
        self._tell_of_the_run()
        if psf.ndim < 2:
            entry.verdict = no_verdict("The PSF has only one axis.")
            return
        upright, unsheared = unskewed(self._stack, psf)
        entry.facts["Sampling"], entry.is_undersampled = sampling_in_words(
            upright, self._channel, self._kernel.description, unsheared
        )
        sides = [1, *judged_sides(psf, self._room.memory)][-3:]
        box = box_around(point, sides, self._counted.shape)
        tile = _tile_of(self._counted.read(box), psf.ndim)
        self._draw_curve(history, tile)
        self._judge(tile, psf, box, point, level or 0)

    def _psf_at(self, z: int) -> np.ndarray:
        """Return the method's own, which may be cropped, or its blend for that plane."""
        psf = for_window(self._method.kernel, self._method.varying, [slice(0, None)])
        if isinstance(psf, np.ndarray):
            return psf
        shares = [np.interp(z, psf.planes, one) for one in np.eye(len(psf.planes))]
        return np.tensordot(shares, psf.psfs, 1).astype(np.float32)

    def _draw_image(
        self, point: tuple[int, ...], volumes: dict[str, tuple[Volume, float | None]]
    ) -> None:
        if self._side < _MIN_SIDE:
            self.entry.facts["Shown"] = "No pictures: for them, report on fewer files at once."
            return
        depth = math.ceil(min(self._side / self._painter.stretches["xz"], self._side))
        # A tall picture would push the rest off the screen.
        height = min(self._side, max(self._image.shape[2], _MIN_SIDE))
        box = box_around(point, (depth, height, self._side), self._image.shape)
        z, y = (slice(n, n + 1) for n in point[:2])
        for title, (volume, black) in volumes.items():
            sections = {"xy": volume.read((z, *box[1:]))[0]}
            if self._image.shape[0] > 1:
                sections["xz"] = volume.read((box[0], y, box[2]))[:, 0]
            self.entry.panels.append(self._painter.light(title, sections, black))
        words = [f"x {box[2].start} to {box[2].stop - 1}, y {box[1].start} to {box[1].stop - 1}"]
        if self._image.shape[0] > 1:
            words.append(f"xy at z = {point[0]}, xz at y = {point[1]}")
            if None in self._voxel_size:
                words.append("the voxel size is unknown, so xz is not in proportion")
        if (times := self._stack.lengths["T"]) > 1:
            words.append(f"the first of {times} time points")
        self.entry.facts["Shown"] = "; ".join(words)

    def _draw_kernel(self, psf: np.ndarray) -> None:
        title, text = self._role[0].upper() + self._role[1:], self._psf_text
        if self._deconvolves:
            upright, unsheared = unskewed(self._stack, psf)
            sizes = upright.voxel_size_um[-psf.ndim :]
            text += "; " + widths_in_words(unsheared, sizes).replace(" um", " µm")
        self.entry.facts[title] = text
        if words := self._summary.get("pupil"):
            words += f"; Strehl ratio {self._summary['strehl_ratio']:.2f}"
            is_known = self._summary["aberrations"] or "aberrations" in self._kernel.description
            self.entry.facts["Pupil"] = (
                words if is_known else "the specimen shows no clear aberration"
            )
        if self._summary.get("aberrations"):
            self._draw_psf("Nominal PSF", nominal(self._kernel.description))
            title = "Fitted PSF"
        self._draw_psf(title, psf)

    def _draw_psf(self, title: str, psf: np.ndarray) -> None:
        if self._side >= _MIN_SIDE:
            values = psf.reshape((1,) * (3 - psf.ndim) + psf.shape)
            width = int(np.sum(np.abs(values).max(axis=(0, 1)) > np.abs(values).max() / 2))
            peak, side = (
                brightest(np.abs(values)),
                min(max(_KERNEL_SIDE, 4 * width), self._side // 2),
            )
            depth = math.ceil(min(side / self._painter.stretches["xz"], side))
            box = box_around(peak, (depth, side, side), values.shape)
            self.entry.panels.append(self._painter.kernel(title, _cut(values[box], box, peak)))

    def _tell_of_the_run(self) -> None:
        facts, summary = self.entry.facts, self._summary
        if "iterations" in summary:
            reason = _STOPS.get(summary["stop_reason"], summary["stop_reason"])
            facts["Iterations"] = f"{summary['iterations']}: {reason}"
            self.entry.is_capped = summary["stop_reason"] == "cap"
        for name, found, unit in (
            ("background", summary.get("background"), ""),
            ("gain", summary.get("gain"), " counts per photon"),
        ):
            if (given := self._given[name]) is not None and (given or found is not None):
                facts[name.title()] = f"{number(given)}{unit}, as given"
            elif found is not None:
                facts[name.title()] = f"{number(found)}{unit}, estimated"
        facts.setdefault("Background", "none subtracted")
        if (misfit := summary.get("misfit")) is not None:
            words = next(text for limit, text in _FITS if misfit < limit)
            facts["Model fit"] = f"it leaves {number(misfit)} times the noise; {words}"
        if flaws := [text.format(flaw) for name, text in _FLAWS if (flaw := summary.get(name))]:
            facts["Planes steadied"] = ", ".join(flaws)
        counts = summary.get("masked", {})
        kinds = _MASKED | ({"wedge": "without data"} if "blank_times" in summary else {})
        masked = [f"{n:,} {kinds.get(kind, kind)}" for kind, n in counts.items() if n]
        facts["Masked voxels"] = ", ".join(masked) or ("by your mask" if self._has_mask else "none")

    def _draw_curve(self, history: list[float], tile: Tile) -> None:
        """A run with a given count has no curve, nor has an earlier one. The region stands in."""
        method, stop = self._method, self._summary.get("iterations", 0)
        where, last = "" if history else ", in the region", stop
        if isinstance(method, RichardsonLucyMethod):
            title = "Held-out error"
            if not history and np.isfinite(tile.image).any():
                count = min(math.ceil(1.5 * stop) + 2, MAX_ITERATIONS)
                settings, mask = method.settings._replace(iterations=count), np.isfinite(tile.image)
                history = held_out_errors(tile.image, trimmed(method.kernel), mask, settings)
            last = len(history)
        else:
            title = "Change of the image"
            if not history:
                record = method.with_shared(self._summary).run(tile, unwatched).record
                history, last = record["history"], record["iterations"]
        self.entry.curve = curve(title + where, history, last, stop)

    def _camera(self, tile: Tile) -> Camera:
        if isinstance(self._method, AdaptiveMethod):
            return Camera.of(self._summary)
        seen = measured([sample_of(tile)], trimmed(self._method.kernel))
        return camera_from(seen, self._given["background"] or None, None)

    def _judge(
        self, tile: Tile, psf: np.ndarray, box: Box, point: tuple[int, ...], subtracted: float
    ) -> None:
        share, frame = 1.0, tile.frame_shape if self._is_skewed else self._image.shape
        if isinstance(self._method, AdaptiveMethod):
            psf, share = crop_to_field(psf, frame[-psf.ndim :])
        if self._is_skewed:
            result = self._method.with_shared(self._summary).run(tile, unwatched).image
        else:
            result = self._result.read(box).reshape(tile.image.shape)
        verdict = judge(tile, result, psf / psf.sum() / share, self._camera(tile), subtracted)
        if verdict.level == "good" and not self._was_inspected:
            text = " The version that made it did not look for saturated or blank frames."
            title = "Fits; image not inspected"
            verdict = verdict._replace(level="unknown", title=title, text=verdict.text + text)
        self.entry.verdict = verdict._replace(residual=None)
        if verdict.residual is not None and self._side >= _MIN_SIDE:
            values = verdict.residual.reshape(-1, *verdict.residual.shape[-2:])
            inner = tuple(n - span.start for n, span in zip(point, box, strict=True))
            shown = box_around(inner, (self._side,) * 3, values.shape)
            self.entry.panels.insert(2, self._painter.residual(_cut(values[shown], shown, inner)))


def _tile_of(values: np.ndarray, axes: int) -> Tile:
    image = values.reshape(values.shape[-axes:])
    mask = np.isfinite(image)
    return Tile.whole(image, None if mask.all() else mask)


def _cut(values: np.ndarray, box: Box, point: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Return the sections through a point of the volume, of which `values` is the part `box`."""
    z, y = point[0] - box[0].start, point[1] - box[1].start
    return {"xy": values[z]} | ({"xz": values[:, y]} if len(values) > 1 else {})
