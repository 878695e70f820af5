"""The cameras that `restore` meets in a batch, so that files from one of them can be compared."""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from cle_fft._batch.job import Job
from cle_fft._batch.journal import Journal
from cle_fft._batch.notes import Notes
from cle_fft._io.formats import open_file
from cle_fft._methods.adaptive.method import AdaptiveMethod
from cle_fft._methods.camera.noise import Noise
from cle_fft._methods.camera.sharing import Estimate, estimates_for
from cle_fft._methods.interface import Record, Survey, surveyed_frames

Surveyor = Callable[[Job], Mapping[str, Survey]]


class Cameras:
    """Estimates by the number of the channel. Each image takes the first that explains its noise.

    Those of earlier results come first, then those that some of the inputs give together, then
    those of inputs that matched none.
    """

    def __init__(
        self,
        earlier: Callable[[], Iterable[Path]],
        inputs: Sequence[Path],
        open_job: Callable[[Path], Job],
        surveyor: Surveyor,
    ) -> None:
        """`earlier` lists the outputs, finished or not, that will stand beside the new ones."""
        self._earlier, self._inputs = earlier, inputs
        self._open_job, self._surveyor = open_job, surveyor
        self._known: dict[int, dict[Estimate, None]] = defaultdict(dict)
        self._has_looked = False

    def tell(self, job: Job) -> None:
        """Let the job's methods know them. The first job that needs them has them looked up."""
        for number, method in _estimating(job):
            if not self._has_looked:
                self._has_looked = True
                self._read_earlier()
                self._survey_inputs()
            method = dataclasses.replace(method, known=tuple(self._known[job.channels[number]]))
            job.parts[number] = job.parts[number]._replace(method=method)

    def learn(self, job: Job, shared: Sequence[Record]) -> None:
        """`shared` has the settings that each part ran with."""
        for number, _ in _estimating(job):
            self._add(job.channels[number], shared[number])

    def _add(self, channel: int, camera: Mapping[str, object]) -> None:
        values = [camera.get(name) for name in Estimate._fields]
        if camera.get("noise") == "white" and all(isinstance(one, int | float) for one in values):
            self._known[channel].setdefault(Estimate._make(values))

    def _read_earlier(self) -> None:
        for path in self._earlier():
            # What is no result of ours, or is damaged, has no estimate to give.
            with contextlib.suppress(Exception), Notes().taking_warnings():
                parameters, cameras = _stored_in(path)
                given = parameters["background"]
                for channel, camera in cameras.items():
                    if (given[channel] if isinstance(given, list) else given) is None:
                        self._add(channel, camera)

    def _survey_inputs(self) -> None:
        noises: dict[int, list[Noise]] = defaultdict(list)
        for number in surveyed_frames(len(self._inputs)) if len(self._inputs) > 1 else ():
            # What is wrong with an input is said when its turn comes.
            with contextlib.suppress(Exception), Notes().taking_warnings():
                job = self._open_job(self._inputs[number])
                surveys = dict(self._surveyor(job))
                for part, method in _estimating(job):
                    survey = surveys.pop(job.parts[part].group, None)
                    noise = survey and method.measure(survey).noise
                    if noise and not noise.is_correlated:
                        noises[job.channels[part]].append(noise)
        for channel, some in noises.items():
            self._known[channel].update(dict.fromkeys(estimates_for(some)))


def _estimating(job: Job) -> Iterator[tuple[int, AdaptiveMethod]]:
    for number, part in enumerate(job.parts):
        if isinstance(part.method, AdaptiveMethod) and part.method.settings.background is None:
            yield number, part.method


def _stored_in(output: Path) -> tuple[Record, dict[int, Record]]:
    """Return the parameters of an output or of its unfinished run, and each channel's camera."""
    if (journal := Journal(output)).has_work():
        start = journal.start()
        # A group's name starts with its channel's number in the file.
        chosen = start.parameters.get("channels", [None])[0]
        groups = {int(name.split()[0]): one for name, one in start.counts.items()}
        return start.parameters, {chosen.index(n) if chosen else n: groups[n] for n in groups}
    record, names = open_file(output).stacks[0].record, (*Estimate._fields, "noise")
    columns = zip(*(record[name] for name in names), strict=True)
    cameras = (dict(zip(names, one, strict=True)) for one in columns)
    return record["parameters"], dict(enumerate(cameras))
