"""Going through the inputs, whatever some of them hold."""

import dataclasses
import functools
import itertools
import os
import threading
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import cle_fft
from cle_fft import io
from cle_fft.batch._listener import Listener
from cle_fft.batch._listing import Listing
from cle_fft.notes import Message, Note, collecting, message_of, tell
from cle_fft.options import CommandOptions
from cle_fft.pipeline import (
    Executor,
    FileSink,
    Job,
    Outcome,
    Pipeline,
    Run,
    SharedEstimates,
    SharedPupils,
)

PathInput = str | os.PathLike[str]
# The last step with an input. It needs no device, so the next input need not wait for it.
_Conclusion = Callable[[], Outcome]
_Step = TypeVar("_Step")


def process_files(
    options: CommandOptions,
    inputs: PathInput | Iterable[PathInput],
    output: PathInput,
    listener: Listener,
) -> list[Outcome]:
    """Raise for what is wrong with the options. What is wrong with an input is its outcome."""
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(Path, inputs))
    with collecting() as notes:
        pipeline = Pipeline(options)
    with Executor(options) as executor:
        listing = Listing(paths, Path(output), options, pipeline.paths)
        listener.listed(len(listing.inputs))
        for path, note in listing.left_out.items():
            listener.noted(path, note)
        batch = _Batch(pipeline, executor, listing, listener, notes)
        pairs = zip(listing.inputs, listing.outputs, strict=True)
        # While one input is computed, the next is opened and read, and the last is completed.
        futures = []
        items = itertools.chain((_Item(batch, *pair) for pair in pairs), [None])
        for item, following in itertools.pairwise(items):
            assert item
            executor.look_ahead = following.first_task if following else None
            conclude = item.compute()
            futures += [executor.in_background(conclude)] if following else []
        # In this thread, Ctrl-C can stop the last conclusion.
        outcomes = [future.result() for future in futures] + [conclude()]
    outcomes += [
        Outcome(input=path, status="skipped", summary=note, notes=(note,))
        for path, note in listing.left_out.items()
    ]
    return batch.with_page(outcomes) if listing.page and not options.dry_run else outcomes


class _Batch:
    """What the inputs have in common."""

    def __init__(
        self,
        pipeline: Pipeline,
        executor: Executor,
        listing: Listing,
        listener: Listener,
        notes: list[Note],
    ) -> None:
        self.pipeline, self.options, self.executor = pipeline, pipeline.options, executor
        self.listing, self.listener, self.notes = listing, listener, notes
        # The input that first claimed each file of a data set, and each output.
        self.data_sets: dict[Path, Path] = {}
        self.claimed: dict[Path, Path] = {}
        # A batch cannot keep all its files open.
        self._reopen = {one.path: functools.partial(self._job_again, one) for one in listing.inputs}
        self.shared = [
            kind(self._outputs_that_stay, [*self._reopen.values()], executor)
            for kind in (SharedEstimates, SharedPupils)
        ]

    def with_page(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Write it, and add to the outcomes what it doubts, or that it could not be written."""
        listener, path = self.listener, self.listing.page
        assert path
        try:
            doubts = cle_fft.report.write_page(
                path, outcomes, self._reopen, self.options, listener, listener.name_option
            )
        except Exception as error:  # The results are complete, and matter more.
            text = (
                "The results are kept, but {path} was not written: {cause} With {resume}, the same "
                "command makes only the page."
            )
            note = Note("report_failed", text, path=path, cause=message_of(error))
            listener.noted(path, note)
            doubts = {outcome.input: [note] for outcome in outcomes}
        else:
            for source, notes in doubts.items():
                for note in notes:
                    listener.noted(source, note)
            listener.reported(path)
        return [
            dataclasses.replace(outcome, notes=(*outcome.notes, *doubts.get(outcome.input, ())))
            for outcome in outcomes
        ]

    def _outputs_that_stay(self) -> list[Path]:
        """List those in the output folder, finished or not, that this batch does not replace."""
        folder, options = self.listing.folder, self.options
        found = folder.glob(f"*_{options.suffix}.*") if folder else []
        paths = {path.with_name(path.name.removesuffix(".partial")) for path in found}
        is_replacing = options.overwrite and not options.resume
        return sorted(paths - set(self.listing.outputs) if is_replacing else paths)

    def _job_again(self, source: io.Input) -> Job:
        return self.pipeline.plan(source.open(self.options.axes).stacks)


class _Item:
    """One input on its way through the batch."""

    def __init__(self, batch: _Batch, source: io.Input, output: Path) -> None:
        self._batch, self._input, self._source, self._output = batch, source, source.path, output
        self._sink = FileSink(output, batch.options)
        self._notes, self._notes_told = list(batch.notes), 0
        self._opening = threading.Lock()
        self._opened: Job | _Conclusion | None = None

    def first_task(self) -> Any:
        """Open it ahead of its turn, and return the tile with which it will probably start."""
        job = self._open()
        if not isinstance(job, Job) or self._sink.kept_tiles():
            return None
        return next(job.tasks(job.lay_out(self._batch.executor)))

    def compute(self) -> _Conclusion:
        """Do all that needs the device."""
        opened = self._open()
        step = self._attempt(self._compute, opened) if isinstance(opened, Job) else opened
        return functools.partial(self._conclude, step)

    def _open(self) -> Job | _Conclusion:
        with self._opening:
            self._opened = self._opened or self._attempt(self._plan)
            return self._opened

    def _plan(self) -> Job | _Conclusion:
        """Read the metadata, and decide what is to be done. Nothing is written yet."""
        batch, source, output = self._batch, self._source, self._output
        options, listing = batch.options, batch.listing
        if first := batch.data_sets.get(source.resolve()):
            return self._as("skipped", f"Skipped {source}: it belongs to the data set of {first}.")
        if batch.claimed.setdefault(output, source) != source:
            raise FileExistsError(f"{batch.claimed[output]} has the same output name. Rename one.")
        self._sink = FileSink(output, options, listing.protected, [source, *batch.pipeline.paths])
        opened = self._input.open(options.axes)
        batch.data_sets.update(dict.fromkeys(opened.files, source))
        listing.protected.add(opened.files)
        tell(*opened.notes)
        job = batch.pipeline.plan(opened.stacks, self._input.record(opened.files))
        if not (options.dry_run and listing.folder and not listing.folder.exists()):
            self._sink.check()
        if record := self._sink.finished(job):
            return functools.partial(self._finished, job, record)
        self._check_picture()
        return job

    def _compute(self, job: Job) -> _Conclusion:
        batch = self._batch
        if batch.options.dry_run:
            earlier = self._sink.unfinished(job)
            tiling = earlier.tiling if earlier else job.lay_out(batch.executor)
            lines = [
                f"{self._source} -> {self._output} ({job.options.dtype})",
                *job.in_words(tiling),
            ]
            return self._as("planned", "\n  ".join(lines), record=job.outputs(tiling)[0].record)
        for shared in batch.shared:
            shared.share(job)
        run = Run(job, self._sink, batch.executor, batch.listener)
        run.compute(self._tell_notes)
        for shared in batch.shared:
            shared.learn(job, run.found)
        if job.transforms and job.options.memory:  # They need all of it, so the next input waits.
            outcome = self._written(run)
            return lambda: outcome
        return functools.partial(self._written, run)

    def _written(self, run: Run) -> Outcome:
        record = run.finish()[0].record
        groups = {part.group: found for part, found in zip(run.job.parts, run.found, strict=True)}
        counts = ", ".join(
            "{iterations} iterations ({stop_reason})".format(**found)
            for found in groups.values()
            if "iterations" in found
        )
        words = f"Wrote {self._output}{counts and ' after '}{counts}."
        for group, found in groups.items():
            if "gain" in found:
                # A frame of one value is left out as a wedge is.
                names = {"wedge": "without data"} if "blank_times" in found else {}
                kinds = found["masked"].items()
                masked = ", ".join(f"{n:,} {names.get(kind, kind)}" for kind, n in kinds if n)
                words += (
                    f"\n  Channel {group}: background {found['background']:g}, gain "
                    f"{found['gain']:g}; voxels masked: {masked or 'none'}."
                )
        words += self._draw(run.job, run.found[0])
        return self._as("written", words, record=record, channels=tuple(run.found))()

    def _finished(self, job: Job, record: io.Record) -> Outcome:
        words = f"Skipped {self._source}: {self._output} is finished."
        if (picture := self._batch.listing.picture) and picture.exists():
            tell(Note("output_kept", "{path} exists, and is left as it is.", path=picture))
        elif not job.options.dry_run:
            self._check_picture()
            words += self._draw(job, {})
        return self._as("finished", words, record=record)()

    def _check_picture(self) -> None:
        if path := (listing := self._batch.listing).picture:
            listing.protected.check_output(path, overwrite=self._batch.options.overwrite)

    def _draw(self, job: Job, found: Any) -> str:
        """Draw the first channel of the first frame, if that is asked for, and say so."""
        if not (path := self._batch.listing.picture):
            return ""
        stacks = {"Raw": job.stacks[0], "Restored": io.Input.at(self._output).open().stacks[0]}
        cle_fft.report.write_picture(path, stacks, found)
        return f"\nWrote {path}."

    def _attempt(self, step: Callable[..., _Step], *arguments: object) -> _Step | _Conclusion:
        """Collect a step's notes, and turn its error into the input's conclusion."""
        try:
            with collecting(self._notes):
                return step(*arguments)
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
        outcome = result if isinstance(result, Outcome) else result()
        self._tell_notes()
        self._batch.listener.concluded(
            outcome := dataclasses.replace(outcome, notes=(*self._notes,))
        )
        return outcome

    def _as(self, status: Any, summary: str, **fields: Any) -> _Conclusion:
        output = self._output if "record" in fields else None
        return lambda: Outcome(
            input=self._source, status=status, output=output, summary=summary, **fields
        )

    def _tell_notes(self) -> None:
        for note in self._notes[self._notes_told :]:
            self._batch.listener.noted(self._source, note)
            self._notes_told += 1

    def _kept(self) -> str:
        folder = self._sink.kept_tiles()
        return Message("Finished tiles are kept in {at} for {resume}.", at=folder) if folder else ""
