"""The pupils that `restore` fits in a batch: one for each lens, so that its files compare."""

import contextlib
import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cle_fft._camera.model import camera_from
from cle_fft._methods.interface import surveyed_frames
from cle_fft._model.records import ChannelRecord
from cle_fft._pipeline.fitting import FittingMethod, lens_of
from cle_fft._pipeline.job import Job
from cle_fft._pipeline.sharing import SharedInBatch, stored_in
from cle_fft._psf.specimen import Crop
from cle_fft._tiled.survey import TileSurvey
from cle_fft._tiled.tiles import Part
from cle_fft.notes import collecting

_MAX_SURVEYED = 4


class SharedPupils(SharedInBatch):
    """A lens has the pupil of earlier results, or else that which some inputs show together.

    A lens that none of those has is fitted to its first input.
    """

    @functools.cached_property
    def _known(self) -> dict[str, Mapping[str, float]]:
        return {}

    def share(self, job: Job) -> None:
        """Let the job's methods know them. The first job that needs them has them looked up."""
        for number, method in _fitting(job):
            if not self._has_looked:
                self._has_looked = True
                self._read_earlier()
                if lens_of(method.description) not in self._known:
                    self._survey_inputs()
            known = self._known.get(lens_of(method.description))
            method = dataclasses.replace(method, aberrations=known)
            job.parts[number] = job.parts[number]._replace(method=method)

    def learn(self, job: Job, shared: Sequence[ChannelRecord]) -> None:
        """`shared` has the settings that each part ran with."""
        for number, part in enumerate(job.parts):
            self._add(job.kernel_of(part).description, shared[number])

    def _add(self, description: Mapping[str, object], found: ChannelRecord) -> None:
        # A blank or deconvolved image has told nothing.
        has_told = found.get("noise") not in ("unknown", "deconvolved")
        if has_told and "aberrations" in found and "aberrations" not in description:
            self._known.setdefault(lens_of(description), found["aberrations"])

    def _read_earlier(self) -> None:
        for path in self._earlier():
            # `SharedEstimates` tells of one that cannot be read.
            with contextlib.suppress(Exception), collecting():
                parameters, channels = stored_in(path)
                for channel, found in channels.items():
                    self._add(parameters["psf"][0][channel], found)

    def _survey_inputs(self) -> None:
        # Crops can be fitted together only if they are sampled alike.
        crops: dict[str, dict[object, tuple[FittingMethod, list[Crop]]]] = defaultdict(dict)

        def crop(_part: Part, method: FittingMethod, survey: TileSurvey) -> None:
            lens = lens_of(method.description)
            if lens not in self._known and not method.is_deconvolved:
                some = method.crops(survey, camera_from(method.measure(survey), None, None))
                sampling = method.description["voxel_size_um"]
                crops[lens].setdefault(sampling, (method, []))[1].extend(some)

        self._survey(surveyed_frames(len(self._inputs), _MAX_SURVEYED), _fitting, crop)
        for lens, samplings in crops.items():
            method, some = max(samplings.values(), key=lambda pair: len(pair[1]))
            if some:
                self._known[lens] = method.fit(some)


def _fitting(job: Job) -> Iterator[tuple[int, FittingMethod]]:
    for number, part in enumerate(job.parts):
        if isinstance(part.method, FittingMethod) and part.method.aberrations is None:
            yield number, part.method
