"""What the commands that process files share: their flags, and showing how the batch goes."""

import argparse
import contextlib
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cle_fft._batch.notes import Note
from cle_fft._batch.operations import Operation
from cle_fft._batch.options import DTYPES
from cle_fft._batch.outcome import Listener, Outcome
from cle_fft._batch.pipeline import process_files
from cle_fft._cli import messages
from cle_fft._cli.command import add_command
from cle_fft._cli.numbers import PIXELS, Number, Numbers, without_comma
from cle_fft._io.formats import SUFFIXES, ZARR_VERSIONS


def add_batch_command(
    commands: Any, name: str, make_operation: Callable[..., Operation], examples: str, **texts: str
) -> argparse.ArgumentParser:
    """Each flag that the caller adds reaches `make_operation` as the keyword of its name."""
    parser = add_command(commands, name, functools.partial(_run, make_operation), examples, **texts)
    add = parser.add_argument_group("files").add_argument
    add(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="TIFF, CZI, ND2, LIF, DV, Imaris, OME-Zarr or .npy, or a folder",
    )
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a name ending in .ome.tif, .tif (ImageJ) or .ome.zarr; or a folder",
    )
    add("--format", choices=SUFFIXES, help="of the files in an output folder; default ome-tiff")
    add("--zarr-version", choices=ZARR_VERSIONS, help="of OME-Zarr; default 0.5")
    add(
        "--dtype",
        choices=DTYPES,
        help="of the output; integers round and saturate; default float32",
    )
    add("--axes", help="the input's axes in order, such as ZCYX; T is time and P positions")
    add("--sequence", metavar="AXES", help="numbered files are one stack, along Z, T, C or as TZ")
    add(
        "--position",
        type=Numbers(int),
        metavar="N ...",
        help="only these, or scenes or series; from 0",
    )
    add(
        "--channel",
        action="append",
        metavar="NAME[,NAME]",
        help="only these, by name or by number from 0",
    )
    add(
        "--report",
        type=Path,
        metavar="FILE",
        help="NAME.html: a page to judge all results by; NAME.png: a picture of one",
    )
    add("--overwrite", action="store_true", help="replace existing outputs")
    add("--resume", action="store_true", help="skip the files and tiles that are finished")
    add("--dry-run", action="store_true", help="only print axes, optics, tiles and memory")

    add = parser.add_argument_group("hardware").add_argument
    add("--device", help="a number or part of a name that `cle-fft doctor` lists")
    add(
        "--memory", type=without_comma, metavar="SIZE", help="for each worker's tiles, such as 4GiB"
    )
    add(
        "--tile-shape",
        type=Numbers(int, PIXELS),
        metavar="N ...",
        help="z y x, or y x; instead of --memory",
    )
    add("--workers", type=Number(int), metavar="N", help="start N processes, spread over the GPUs")
    add("--scheduler", metavar="ADDRESS", help="use a running dask cluster that sees the inputs")
    return parser


def _run(make_operation: Callable[..., Operation], arguments: argparse.Namespace) -> int:
    flags = dict(vars(arguments))
    del flags["run"]
    inputs, output = flags.pop("inputs"), flags.pop("output")
    with contextlib.ExitStack() as stack:
        terminal = _Terminal(stack, has_bar=not arguments.dry_run)
        outcomes = process_files(make_operation, inputs, output, flags, terminal)
    failures = sum(outcome.status == "failed" for outcome in outcomes)
    if failures and terminal.count > 1:
        messages.tell("error", f"{failures} of {terminal.count} inputs failed.")
    return int(failures > 0)


class _Terminal(Listener):
    """Shows bars, and a line for each note and outcome."""

    def __init__(self, stack: contextlib.ExitStack, *, has_bar: bool) -> None:
        self._stack, self._has_bar = stack, has_bar
        self._told_of_psfs: set[str] = set()
        self.count = 0

    def listed(self, count: int) -> None:
        # In a log each file has its line, and a second bar would leave cursor codes before those.
        self.count, is_shown = count, self._has_bar and count > 1 and sys.stderr.isatty()
        bar = messages.bar("Files", count, 0, unit="file", disable=not is_shown)
        self._files = self._stack.enter_context(bar)

    def bar(self, stage: str, total: int | None, initial: int, /) -> tqdm:
        return messages.bar(stage, total, initial, leave=not sys.stderr.isatty())

    def noted(self, source: Path, note: Note) -> None:
        if note.is_about_psf:
            if note.text in self._told_of_psfs:
                return
            self._told_of_psfs.add(note.text)
        is_clear = self.count == 1 or note.is_about_psf or str(source) in note.text
        kind = "warning" if note.is_warning else "note"
        messages.tell(kind, "" if is_clear else f"{source}:", note.text)

    def concluded(self, outcome: Outcome) -> None:
        if outcome.status == "failed":
            messages.tell("error", outcome.summary)
        else:
            messages.say(outcome.summary)
        self._files.update()

    def reported(self, page: Path) -> None:
        messages.say(f"Wrote {page}.")

    def worded(self, text: str) -> str:
        return messages.with_flags(text)
