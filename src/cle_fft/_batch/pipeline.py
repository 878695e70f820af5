"""From files to files: going through the inputs, whatever some of them hold."""

import contextlib
import dataclasses
import functools
import itertools
import os
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from cle_fft._batch.cameras import Cameras
from cle_fft._batch.dry_run import described_in_words
from cle_fft._batch.inputs import FolderWatch, Protected, described
from cle_fft._batch.job import Job, job_for
from cle_fft._batch.journal import Journal
from cle_fft._batch.notes import Note, Notes, message_of
from cle_fft._batch.operations import Operation
from cle_fft._batch.options import Options
from cle_fft._batch.outcome import Listener, Outcome, Status
from cle_fft._batch.paths import listing_of
from cle_fft._batch.picture import first_frame, write_picture
from cle_fft._batch.report.naming import check_page, is_page
from cle_fft._batch.results import estimates_in_words, recorded
from cle_fft._batch.resuming import finished_record, unfinished_run
from cle_fft._batch.run import Run, Written
from cle_fft._batch.runners import LocalRunner, Runner, Task, runner_for
from cle_fft._batch.tiles import budget_for, tasks_of
from cle_fft._io.formats import Opened, open_file
from cle_fft._io.numbered import Numbered, notes_on_planes, open_numbered
from cle_fft._io.outputs import check_output, protect
from cle_fft._methods.interface import Record, unwatched
from cle_fft._tiled.driver import Tiles, lay_out, surveys_of
from cle_fft._words import Message

PathInput = str | os.PathLike[str]
# The last step with an input. It needs no device, so the next input need not wait for it.
_Conclusion = Callable[[], Outcome]
_Step = TypeVar("_Step")


def process_files(
    make_operation: Callable[..., Operation],
    inputs: PathInput | Iterable[PathInput],
    output: PathInput,
    keywords: Mapping[str, Any],
    listener: Listener,
) -> list[Outcome]:
    """Raise for what is wrong with the options. What is wrong with an input is its outcome.

    A keyword that is None has its default.
    """
    given = {name: value for name, value in keywords.items() if value is not None}
    shared = given.keys() & {one.name for one in dataclasses.fields(Options)}
    options = Options(**{name: given.pop(name) for name in shared})
    operation = make_operation(**given)
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(Path, inputs))
    with contextlib.ExitStack() as stack:
        runner = runner_for(options, stack)
        outputs, left_out, numbered = listing_of(paths, Path(output), operation, options)
        listener.listed(len(outputs))
        for path, note in left_out.items():
            listener.noted(path, note)
        members = (path for one in numbered.values() for path in one.files.values())
        protected = Protected([*outputs, *members, *operation.paths])
        page = options.report if options.report and is_page(options.report) else None
        if page and not (options.dry_run and page.parent == Path(output)):
            touched = protected.touched_by(page)
            check_page(page, touched, overwrite=options.overwrite, resume=options.resume)
        watch = FolderWatch(operation.mask.paths if operation.mask else [])
        batch = _Batch(
            operation, options, runner, listener, protected, watch, Path(output), outputs, numbered
        )
        outcomes = _go_through((_Input(batch, *pair) for pair in outputs.items()), runner)
    outcomes += [
        _with_notes(Outcome(input=path, status="skipped", summary=note.text), [note])
        for path, note in left_out.items()
    ]
    return _with_page(page, outcomes, batch) if page and not options.dry_run else outcomes


@dataclass(frozen=True)
class _Batch:
    """What the inputs have in common."""

    operation: Operation
    options: Options
    runner: Runner
    listener: Listener
    protected: Protected
    watch: FolderWatch
    output: Path
    # Of each input.
    outputs: dict[Path, Path]
    numbered: dict[Path, Numbered]
    # The input that first claimed each file of a data set, and each output.
    data_sets: dict[Path, Path] = field(default_factory=dict)
    claimed: dict[Path, Path] = field(default_factory=dict)
    # Of each part of the inputs that were computed. Unlike their records, they have the curves.
    summaries: dict[Path, list[Record]] = field(default_factory=dict)

    @property
    def picture(self) -> Path | None:
        report = self.options.report
        return None if report and is_page(report) else report

    @functools.cached_property
    def cameras(self) -> Cameras:
        return Cameras(
            self._outputs_that_stay,
            list(self.outputs),
            self.job_again,
            lambda job: surveys_of(self.laid_out(job), unwatched, self.runner.scheduler),
        )

    def _outputs_that_stay(self) -> list[Path]:
        """List those in the output folder, finished or not, that this batch does not replace."""
        own = set(self.outputs.values())
        if self.output in own:
            return []
        found = self.output.glob(f"*_{self.operation.participle}.*")
        paths = {path.with_name(path.name.removesuffix(".partial")) for path in found}
        return sorted(paths - own if self.options.overwrite and not self.options.resume else paths)

    def laid_out(self, job: Job) -> list[Tiles]:
        budget = budget_for(job, self.options, self.runner)
        return lay_out(job.parts, self.options.tile_shape, budget)

    def open(self, source: Path) -> Opened:
        options, numbered = self.options, self.numbered.get(source)
        if numbered and options.sequence:
            return open_numbered(numbered, options.sequence, options.axes)
        return open_file(source, options.axes)

    def job_again(self, source: Path) -> Job:
        """Open an input anew, since a batch cannot keep all its files open."""
        return job_for(self.open(source).stacks, self.operation, self.options, None, Notes())


def _with_page(path: Path, outcomes: list[Outcome], batch: _Batch) -> list[Outcome]:
    """Write it, and add to the outcomes what it doubts, or that it could not be written."""
    listener = batch.listener
    try:
        from cle_fft._batch.report.page import write_page  # Its libraries are slow to import.

        doubts = write_page(
            path, outcomes, batch.summaries, batch.job_again, batch.options, listener
        )
    except Exception as error:  # The results are complete, and matter more.
        text = Message(
            "The results are kept, but {path} was not written: {cause} With {resume}, the same "
            "command makes only the page.",
            path=path,
            cause=message_of(error),
        )
        listener.noted(path, Note(text, is_warning=True))
        doubts = {outcome.input: [text] for outcome in outcomes}
    else:
        for source, texts in doubts.items():
            for doubt in texts:
                listener.noted(source, Note(doubt, is_warning=True))
        listener.reported(path)
    return [
        dataclasses.replace(one, notes=one.notes + more, warnings=one.warnings + more)
        for one in outcomes
        for more in [tuple(doubts.get(one.input, ()))]
    ]


def _go_through(inputs: Iterable["_Input"], runner: Runner) -> list[Outcome]:
    """While one input is computed, the next is opened and read, and the last is completed."""
    futures = []
    for one, following in itertools.pairwise(itertools.chain(inputs, [None])):
        assert one
        if isinstance(runner, LocalRunner):
            runner.look_ahead = following.first_task if following else lambda: None
        else:
            runner.is_followed = following is not None
        conclude = one.compute()
        if following:
            futures.append(runner.in_background(conclude))
    # In this thread, Ctrl-C can stop the last conclusion.
    return [future.result() for future in futures] + [conclude()]


class _Input:
    """One input on its way through the batch."""

    def __init__(self, batch: _Batch, source: Path, output: Path) -> None:
        self._batch, self._source, self._output = batch, source, output
        self._notes, self._notes_told = Notes(), 0
        self._opening = threading.Lock()
        self._opened: Run | _Conclusion | None = None

    def first_task(self) -> Task | None:
        """Open it ahead of its turn, and return the tile with which it will probably start."""
        run = self._open()
        if not isinstance(run, Run) or Journal(self._output).has_work():
            return None
        return next(tasks_of(run.job, self._batch.laid_out(run.job)))

    def compute(self) -> _Conclusion:
        """Do all that needs the device."""
        opened = self._open()
        step = self._attempt(lambda: self._compute(opened)) if isinstance(opened, Run) else opened
        return functools.partial(self._conclude, step)

    def _open(self) -> Run | _Conclusion:
        with self._opening:
            self._opened = self._opened or self._attempt(self._plan)
            return self._opened

    def _plan(self) -> Run | _Conclusion:
        """Read the metadata, and decide what is to be done. Nothing is written yet."""
        batch, source, output = self._batch, self._source, self._output
        if first := batch.data_sets.get(source.resolve()):
            return self._as("skipped", f"Skipped {source}: it belongs to the data set of {first}.")
        if batch.claimed.setdefault(output, source) != source:
            raise FileExistsError(f"{batch.claimed[output]} has the same output name. Rename one.")
        watch = batch.watch.including(source)
        opened = batch.open(source)
        if source in batch.numbered and not batch.options.sequence:
            self._notes.add(*notes_on_planes(batch.numbered[source], opened))
        batch.data_sets.update(dict.fromkeys(opened.files, source))
        self._notes.add(*opened.notes)
        self._notes.add(*opened.warnings, is_warning=True)
        files = described(source, opened.files)
        if batch.options.sequence:
            files["sequence"] = batch.options.sequence
        job = job_for(opened.stacks, batch.operation, batch.options, files, self._notes)
        self._check_output(opened.files)
        if record := finished_record(job, output, batch.options, self._notes):
            return functools.partial(self._finished, job, record)
        self._check_report()
        return Run(job, output, batch.options, self._notes, watch)

    def _check_output(self, own_files: Iterable[Path]) -> None:
        batch, output, options = self._batch, self._output, self._batch.options
        if options.dry_run and output != batch.output and not batch.output.exists():
            return
        folder, own = Journal(output).folder, list(own_files)
        inputs = [*own, *batch.protected.touched_by(output), *batch.protected.touched_by(folder)]
        check_output(output, inputs, overwrite=options.overwrite or options.resume)
        protect(folder, inputs)

    def _check_report(self) -> None:
        batch = self._batch
        if path := batch.picture:
            inputs = batch.protected.touched_by(path)
            check_output(path, inputs, overwrite=batch.options.overwrite)

    def _compute(self, run: Run) -> _Conclusion:
        batch, job = self._batch, run.job
        if not batch.options.dry_run:
            batch.cameras.tell(job)
            finish = run.compute(batch.runner, batch.listener.bar, self._tell_notes)
            batch.cameras.learn(job, run.shared)
            return lambda: self._written(job, finish())
        earlier = unfinished_run(job, Journal(self._output), batch.options, self._notes)
        tiling = earlier.tiling if earlier else batch.laid_out(job)
        record = recorded(job, tiling, [{}] * len(tiling))[0].record
        words = described_in_words(self._source, self._output, job, tiling)
        return self._as("planned", words, output=self._output, record=record)

    def _written(self, job: Job, written: Written) -> Outcome:
        groups = {part.group: one for part, one in zip(job.parts, written.summaries, strict=True)}
        counts = ", ".join(
            "{iterations} iterations ({stop_reason})".format(**one)
            for one in groups.values()
            if "iterations" in one
        )
        words = f"Wrote {self._output}{counts and ' after '}{counts}."
        words += "".join(estimates_in_words(*one) for one in groups.items() if "gain" in one[1])
        self._batch.summaries[self._source] = written.summaries
        words += self._report(job, written.summaries[0])
        return self._as("written", words, output=self._output, record=written.record)()

    def _finished(self, job: Job, record: Record) -> Outcome:
        words, options = f"Skipped {self._source}: {self._output} is finished.", self._batch.options
        if (picture := self._batch.picture) and picture.exists():
            self._notes.add(f"{picture} exists, and is left as it is.")
        elif not options.dry_run:
            self._check_report()
            words += self._report(job, {})
        return self._as("finished", words, output=self._output, record=record)()

    def _report(self, job: Job, summary: Record) -> str:
        """Draw the first channel of the first frame, if that is asked for, and say so."""
        if not (path := self._batch.picture):
            return ""
        raw, restored = job.stacks[0], open_file(self._output).stacks[0]
        images = {"Raw": first_frame(raw), "Restored": first_frame(restored)}
        write_picture(path, images, summary, raw.voxel_size_um)
        return f"\nWrote {path}."

    def _attempt(self, step: Callable[[], _Step]) -> _Step | _Conclusion:
        """Turn a step's warnings into notes, and its error into the input's conclusion."""
        try:
            with self._notes.taking_warnings():
                return step()
        except KeyboardInterrupt:
            raise KeyboardInterrupt(self._kept()) from None
        except ConnectionError:
            raise
        except Exception as error:  # One bad file must not cost the rest of the night.
            # The outcome outlives the arrays that the error's frames hold.
            traceback.clear_frames(error.__traceback__)
            text = message_of(error)
            words = Message(
                "{prefix}{text} {kept}",
                prefix="" if str(self._source) in text else f"{self._source}: ",
                text=text,
                kept="" if ".partial" in text else self._kept(),
            )
            return self._as("failed", words, error=error)

    def _conclude(self, step: _Conclusion) -> Outcome:
        result = self._attempt(step)
        outcome = _with_notes(result if isinstance(result, Outcome) else result(), self._notes)
        self._tell_notes()
        self._batch.listener.concluded(outcome)
        return outcome

    def _as(self, status: Status, summary: str, **fields: Any) -> _Conclusion:
        return functools.partial(
            Outcome, input=self._source, status=status, summary=summary, **fields
        )

    def _tell_notes(self) -> None:
        for note in list(self._notes)[self._notes_told :]:
            self._batch.listener.noted(self._source, note)
            self._notes_told += 1

    def _kept(self) -> str:
        journal = Journal(self._output)
        with contextlib.suppress(OSError):  # The name itself may be what failed.
            if journal.has_work():
                return Message(
                    "Finished tiles are kept in {folder} for {resume}.", folder=journal.folder
                )
        return ""


def _with_notes(outcome: Outcome, notes: Iterable[Note]) -> Outcome:
    warnings = tuple(note.text for note in notes if note.is_warning)
    return dataclasses.replace(outcome, notes=tuple(note.text for note in notes), warnings=warnings)
