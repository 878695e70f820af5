"""The cameras that `restore` meets in a batch, so that files from one of them can be compared."""

import contextlib
import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from cle_fft._camera.noise import Noise
from cle_fft._camera.sharing import Estimate, estimates_for
from cle_fft._io.formats import format_of, open_file
from cle_fft._methods.adaptive.method import AdaptiveMethod
from cle_fft._methods.interface import surveyed_frames, unwatched
from cle_fft._model.records import ChannelRecord, Record, of_channel
from cle_fft._pipeline.job import Job
from cle_fft._pipeline.journal import Journal
from cle_fft._tiled.driver import surveys_of
from cle_fft._tiled.executor import Executor
from cle_fft._tiled.survey import TileSurvey
from cle_fft._tiled.tiles import Part
from cle_fft.notes import Note, collecting, message_of, tell

_UNREAD = (
    "The earlier result {path} could not be read, so the new ones may not share its background and "
    "gain. Before comparing them, redo or remove it. {cause}"
)


MethodT = TypeVar("MethodT", bound=AdaptiveMethod)


class SharedInBatch:
    """What the files of a batch take from earlier results, and from each other.

    `earlier` lists the outputs, finished or not, that will stand beside the new ones. `inputs` has
    a function for each that opens it.
    """

    def __init__(
        self,
        earlier: Callable[[], Iterable[Path]],
        inputs: Sequence[Callable[[], Job]],
        executor: Executor,
    ) -> None:
        self._earlier, self._inputs, self._executor = earlier, inputs, executor
        self._has_looked = False

    def _survey(
        self,
        numbers: Iterable[int],
        methods_of: Callable[[Job], Iterable[tuple[int, MethodT]]],
        look: Callable[[Part, MethodT, TileSurvey], None],
    ) -> None:
        """Look once at each group of these inputs. A lone input has nothing to share."""
        executor = self._executor
        for number in numbers if len(self._inputs) > 1 else ():
            # What is wrong with an input is said when its turn comes.
            with contextlib.suppress(Exception), collecting():
                job = self._inputs[number]()
                surveys = surveys_of(job.lay_out(executor), unwatched, executor.scheduler)
                for part, method in methods_of(job):
                    if survey := surveys.pop(job.parts[part].group, None):
                        look(job.parts[part], method, survey)


class SharedEstimates(SharedInBatch):
    """The cameras of a batch, by channel. Each image takes the first that explains its noise.

    Those of earlier results come first, then those that some of the inputs give together, then
    those of inputs that matched none.
    """

    @functools.cached_property
    def _known(self) -> dict[int, dict[Estimate, None]]:
        return defaultdict(dict)

    def share(self, job: Job) -> None:
        """Let the job's methods know them. The first job that needs them has them looked up."""
        for number, method in _estimating(job):
            if not self._has_looked:
                self._has_looked = True
                self._read_earlier()
                self._survey_inputs()
            known = (*method.known, *self._known[job.parts[number].channel])
            method = dataclasses.replace(method, known=known)
            job.parts[number] = job.parts[number]._replace(method=method)

    def learn(self, job: Job, shared: Sequence[ChannelRecord]) -> None:
        """`shared` has the settings that each part ran with."""
        for number, _ in _estimating(job):
            self._add(job.parts[number].channel, shared[number])

    def _add(self, channel: int, camera: Mapping[str, object]) -> None:
        values = [camera.get(name) for name in Estimate._fields]
        if camera.get("noise") == "white" and all(
            isinstance(value, int | float) for value in values
        ):
            self._known[channel].setdefault(Estimate._make(values))

    def _read_earlier(self) -> None:
        for path in self._earlier():
            try:
                with collecting():
                    parameters, cameras = stored_in(path)
                given = parameters.get("background")
                for channel, camera in cameras.items():
                    if (given[channel] if isinstance(given, list) else given) is None:
                        self._add(channel, camera)
            except Exception as error:  # It must not cost the new files their run.
                tell(Note("estimates_unread", _UNREAD, path=path, cause=message_of(error)))

    def _survey_inputs(self) -> None:
        noises: dict[int, list[Noise]] = defaultdict(list)

        def measure(part: Part, method: AdaptiveMethod, survey: TileSurvey) -> None:
            noise = method.measure(survey).noise
            if noise and not noise.is_correlated:
                noises[part.channel].append(noise)

        self._survey(surveyed_frames(len(self._inputs)), _estimating, measure)
        for channel, some in noises.items():
            self._known[channel].update(dict.fromkeys(estimates_for(some)))


def _estimating(job: Job) -> Iterator[tuple[int, AdaptiveMethod]]:
    for number, part in enumerate(job.parts):
        if isinstance(part.method, AdaptiveMethod) and part.method.settings.background is None:
            yield number, part.method


def stored_in(output: Path) -> tuple[Mapping[str, Any], dict[int, ChannelRecord]]:
    """Return the parameters of an output or of its unfinished run, and each channel's camera."""
    if (journal := Journal(output)).has_work():
        start = journal.start()
        # A group's name starts with its channel's number in the file.
        chosen = start.parameters.get("channels", [[]])[0]
        groups = {int(name.split()[0]): camera for name, camera in start.counts.items()}
        return start.parameters, {chosen.index(n) if chosen else n: groups[n] for n in groups}
    # Neither a run without tiles nor what is no result of ours has an estimate to give.
    is_image = output.exists() and format_of(output)
    record = open_file(output).stacks[0].record if is_image else Record()
    channels = range(len(record.get("gain", ())))
    return record.get("parameters", {}), {n: of_channel(record, n) for n in channels}
