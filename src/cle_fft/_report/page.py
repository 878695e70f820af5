"""From a batch's outcomes to one page of HTML."""

import contextlib
import datetime
import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cle_fft._io.formats import open_file
from cle_fft._pipeline.findings import FAULT_CODES, position_number
from cle_fft._pipeline.job import Job
from cle_fft._pipeline.outcome import Outcome
from cle_fft._pipeline.progress import Progress
from cle_fft._report import methods
from cle_fft._report.channel import Entry, Room, entry_for
from cle_fft._report.templates import write_html
from cle_fft._report.verdict import Verdict
from cle_fft._tiled.driver import default_budget
from cle_fft.notes import Note, collecting, format_shape, message_of
from cle_fft.options import CommandOptions

_PAGE_BYTES = 26e6
_TEXT_BYTES_PER_CHANNEL = 4500
# In the table's order.
_STATES = ("Failed", "Doubtful", "Warning", "Unchecked", "Done", "Skipped")


@dataclass
class _Stack:
    """One position of a file."""

    # In the file, unless that has no other.
    position: int | None
    title: str
    entries: list[Entry]
    # The first sentences of its methods.
    opening: str


@dataclass
class _File:
    """A row of the table, and its section."""

    outcome: Outcome
    stacks: list[_Stack] = field(default_factory=list)
    problem: str = ""

    @property
    def entries(self) -> list[Entry]:
        return [entry for stack in self.stacks for entry in stack.entries]

    @property
    def state(self) -> str:
        if self.outcome.status == "failed":
            return "Failed"
        if any(verdict.level == "doubtful" for verdict, _ in self.findings):
            return "Doubtful"
        if self.outcome.warnings or self.problem or any(entry.is_capped for entry in self.entries):
            return "Warning"
        if self.outcome.status == "skipped":
            return "Skipped"
        verdicts = [entry.verdict for entry in self.entries if not entry.is_copy]
        return "Done" if {v and v.level for v in verdicts} == {"good"} else "Unchecked"

    @functools.cached_property
    def findings(self) -> list[tuple[Verdict, str]]:
        """Each kind of verdict with the places that have it, the worst first."""
        kinds: dict[str, Verdict] = {}
        positions: dict[str, dict[tuple[str, str], list[int | None]]] = defaultdict(dict)
        for stack in self.stacks:
            for entry in stack.entries:
                for verdict in entry.verdicts:
                    kinds.setdefault(verdict.title, verdict)
                    channel = entry.name, verdict.extent
                    positions[verdict.title].setdefault(channel, []).append(stack.position)
        ordered = sorted(kinds.values(), key=lambda verdict: verdict.level != "doubtful")
        return [
            (verdict, "; ".join(_place(*key, at) for key, at in positions[verdict.title].items()))
            for verdict in ordered
        ]

    @property
    def notes(self) -> list[Note]:
        """Those that no verdict repeats."""
        outcome, repeated = self.outcome, () if self.problem else FAULT_CODES
        return [n for n in outcome.notes if n != outcome.summary and n.code not in repeated]


def _place(channel: str, extent: str, positions: Sequence[int | None]) -> str:
    if None not in positions:
        numbers = ", ".join(map(str, positions))
        channel = f"Position{'s' * (len(positions) > 1)} {numbers}, c{channel[1:]}"
    return f"{channel}: {extent}" if extent else channel


def write_page(
    path: Path,
    outcomes: Sequence[Outcome],
    jobs: Mapping[Path, Callable[[], Job]],
    options: CommandOptions,
    progress: Progress,
    name_option: Callable[[str], str] = str,
) -> dict[Path, list[Note]]:
    """Write the page of a batch, and return its doubtful verdicts by input.

    `jobs` has a function for each input that plans it again.
    """
    files = [_File(outcome) for outcome in outcomes]
    finished = [file for file in files if file.outcome.output]
    channels = max(sum(_channels_in(outcome.output) for outcome in outcomes if outcome.output), 1)
    room = Room(
        _PAGE_BYTES / channels - _TEXT_BYTES_PER_CHANNEL, options.memory or default_budget()
    )
    progress.start(path.name, len(finished))
    for file in finished:
        try:
            # The run has already warned of all that opening and fitting would.
            with collecting():
                _examine(file, jobs[file.outcome.input](), room)
        except Exception as error:
            file.problem = f"It could not be opened for this page. {message_of(error)}"
        progress.advance(1)
    progress.end()

    files.sort(key=lambda file: _STATES.index(file.state))
    states = [file.state for file in files]
    write_html(
        path,
        "page.html",
        name_option,
        files=files,
        counts={state: states.count(state) for state in _STATES if state in states},
        paragraphs=(paragraphs := _paragraphs(finished, options)),
        references=methods.references(list(paragraphs)),
        date=datetime.datetime.now().strftime("%Y-%m-%d %H:%M"),
    )
    return {file.outcome.input: _doubts(file) for file in files if file.state == "Doubtful"}


def _channels_in(output: Path) -> int:
    with contextlib.suppress(Exception):  # It is told when the file is examined.
        return sum(stack.lengths["C"] for stack in open_file(output).stacks)
    return 0


def _examine(file: _File, job: Job, room: Room) -> None:
    assert file.outcome.output
    found, outputs = file.outcome.channels, open_file(file.outcome.output).stacks
    knew = not any(note.code.startswith("direction_") for note in file.outcome.notes)
    for index, (stack, output) in enumerate(zip(job.stacks, outputs, strict=True)):
        entries = []
        for part in job.parts_at(index):
            history = found[part].get("history", []) if found else []
            entries.append(entry_for(job, part, output, history, room, knew_direction=knew))
        title = f"{stack.axes} {format_shape(stack.data.shape).replace('x', ' x ')}"
        if voxel_size := methods.voxel_in_words(stack.voxel_size_um):
            title += f", voxels of {voxel_size}"
        if (position := position_number(job, index)) is not None:
            title = f"Position {position}{f' ({stack.name})' if stack.name else ''}: {title}"
        opening = methods.opening(job.options, output.record["version"], voxel_size)
        opening += methods.geometry(job.setups[index].is_skewed, job.corrects_drift)
        file.stacks.append(_Stack(position, title, entries, opening))


def _paragraphs(files: Sequence[_File], options: CommandOptions) -> dict[str, list[str]]:
    """Return a paragraph for each set of settings, with the names of the files that have it."""
    groups = defaultdict(list)
    for file in files:
        for stack in file.stacks:
            if all(entry.is_blank for entry in stack.entries):
                continue
            channels = [entry.method for entry in stack.entries]
            key = (stack.opening, *(channel.text for channel in channels))
            groups[key].append((file.outcome.input.name, channels))
    paragraphs = {}
    for (opening, *_), members in groups.items():
        names, stacks = zip(*members, strict=True)
        text = methods.paragraph(opening, stacks, options.dtype)
        paragraphs[text] = list(dict.fromkeys(names))
    return paragraphs


def _doubts(file: _File) -> list[Note]:
    """The run has told of the faults that it found."""
    return [
        Note.of("report_doubtful", f"{_place(entry.name, '', [stack.position])}: {verdict.title}.")
        for stack in file.stacks
        for entry in stack.entries
        for verdict in entry.verdicts[len(entry.faults) :]
        if verdict.level == "doubtful"
    ]
