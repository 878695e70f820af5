"""From a batch's outcomes to one page of HTML."""

import contextlib
import datetime
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from cle_fft._io.formats import open_file
from cle_fft._io.outputs import appearing_when_complete
from cle_fft._pipeline.job import Job
from cle_fft._pipeline.outcome import Outcome
from cle_fft._pipeline.progress import Progress
from cle_fft._report import methods
from cle_fft._report.channel import Entry, Room, entry_for
from cle_fft._report.pictures import number
from cle_fft._tiled.driver import default_budget
from cle_fft._version import __version__
from cle_fft.notes import Note, collecting, format_shape, message_of, worded
from cle_fft.options import CommandOptions

_PAGE_BYTES = 26e6
_TEXT_BYTES_PER_CHANNEL = 4500
# In the table's order.
_STATES = ("Failed", "Doubtful", "Warning", "Done", "Skipped")


@dataclass
class _Stack:
    """One position of a file."""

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
        if any(entry.verdict and entry.verdict.level == "doubtful" for entry in self.entries):
            return "Doubtful"
        if self.outcome.warnings or self.problem or any(entry.is_capped for entry in self.entries):
            return "Warning"
        return "Skipped" if self.outcome.status == "skipped" else "Done"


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
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, worded=lambda text: worded(text, name_option))
    text = environment.get_template("page.html").render(
        files=files,
        counts={state: states.count(state) for state in _STATES if state in states},
        paragraphs=_paragraphs(finished, options),
        version=__version__,
        versions=methods.versions(),
        date=datetime.datetime.now().strftime("%Y-%m-%d %H:%M"),
    )
    with appearing_when_complete(path) as partial:
        # A file's name need not be valid Unicode.
        partial.write_text(text, "utf-8", "backslashreplace")
    return {file.outcome.input: _doubts(file) for file in files if file.state == "Doubtful"}


def _channels_in(output: Path) -> int:
    with contextlib.suppress(Exception):  # It is told when the file is examined.
        return sum(stack.lengths["C"] for stack in open_file(output).stacks)
    return 0


def _examine(file: _File, job: Job, room: Room) -> None:
    assert file.outcome.output
    chosen, summaries = job.options.position, file.outcome.channels
    outputs = open_file(file.outcome.output).stacks
    for position, (stack, output) in enumerate(zip(job.stacks, outputs, strict=True)):
        entries = [
            entry_for(job, n, output, summaries[n].get("history", []) if summaries else [], room)
            for n in job.parts_at(position)
        ]
        voxel_size = f"{format_shape(stack.voxel_size_um).replace('x', ' x ')} µm"
        title = f"{stack.axes} {format_shape(stack.data.shape).replace('x', ' x ')}"
        if any(stack.voxel_size_um):
            title += f", voxels of {voxel_size}"
        if chosen or len(outputs) > 1:
            own = chosen[position] if chosen else position
            title = f"Position {own}{f' ({stack.name})' if stack.name else ''}: {title}"
        opening = methods.opening(job.options, output.record["version"], voxel_size)
        opening += methods.geometry(job.setups[position].is_skewed, job.corrects_drift)
        file.stacks.append(_Stack(title, entries, opening))


def _paragraphs(files: Sequence[_File], options: CommandOptions) -> dict[str, list[str]]:
    """Return a paragraph for each set of settings, with the names of the files that have it."""
    groups = defaultdict(list)
    for file in files:
        for stack in file.stacks:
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
    doubts = (
        Note.of("report_doubtful", f"{entry.name}: {entry.verdict.title}.")
        for entry in file.entries
        if entry.verdict and entry.verdict.level == "doubtful"
    )
    return list(dict.fromkeys(doubts))
