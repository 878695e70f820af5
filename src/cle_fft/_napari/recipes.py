"""The command, and the Python, that repeat a widget's run on a folder."""

import os
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from cle_fft._napari import source_file
from cle_fft._napari.forms import optics_of
from cle_fft._napari.selection import Selection
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.source_file import UNKNOWN
from cle_fft.io import Input, Stack

_PYTHON = """\
from cle_fft import batch

outcomes = batch.{command}(
{arguments})
for outcome in outcomes:
    print(outcome.summary, *outcome.warnings, sep="\\n")
"""


class Recipe(NamedTuple):
    """A batch. The options are numbers, text and tuples of those; a list repeats its flag."""

    command: str
    inputs: str
    output: str
    options: dict[str, Any]

    def as_command(self) -> str:
        words = ["cle-fft", self.command, self.inputs, "-o", self.output]
        for name, given in self.options.items():
            for value in given if isinstance(given, list) else [given]:
                flag = name.replace("_", "-")
                if isinstance(value, bool):
                    words.append(f"--{flag}" if value else f"--no-{flag}")
                else:
                    words += [f"--{flag}", *(value if isinstance(value, tuple) else [value])]
        return " ".join(_quoted(str(word)) for word in words)

    def as_python(self) -> str:
        arguments = [repr(self.inputs), repr(self.output)]
        arguments += [f"{name}={value!r}" for name, value in self.options.items()]
        lines = "".join(f"    {argument},\n" for argument in arguments)
        return _PYTHON.format(command=self.command, arguments=lines)


def beyond_the_file(selection: Selection, *, with_optics: bool) -> dict[str, Any]:
    """Return, as options, what the layers say and their file does not."""
    first, stack = selection.layers[0], selection.whole()
    if first.path is None:
        known = optics_of(stack) if with_optics else {"voxel_size": stack.voxel_size_um}
        known["skew"] = (stack.skew_degrees,)
        return {
            name: values[0] if len(values) == 1 else tuple(values)
            for name, values in known.items()
            if values and None not in values
        }
    options: dict[str, Any] = {}
    if axes := _axes_option(first, selection.axes):
        options["axes"] = axes
    if None not in stack.voxel_size_um and _is_rescaled(first, stack):
        options["voxel_size"] = stack.voxel_size_um
    if selection.numbers is not None:
        options["channel"] = list(selection.numbers)
    return options


def psf_files(layers: list[Snapshot]) -> list[tuple[Stack, Path | None]]:
    """Return the PSFs with the file that holds each, if there is one. A file may hold them all."""
    stacks = [layer.kernel_stack("PSF") for layer in layers]
    if all(layer.membership and layer.path == layers[0].path for layer in layers):
        together = Stack.joined(stacks) if layers[0].path else None
        if together and (path := _file_of(layers, together)):
            return [(together, path)]
    return [(stack, _file_of([layer], stack)) for layer, stack in zip(layers, stacks, strict=True)]


def _file_of(layers: list[Snapshot], stack: Stack) -> Path | None:
    """Return the file that holds just what `stack`, made of these layers, does."""
    path = layers[0].path
    if (
        path is None
        or any(layer.path != path for layer in layers)
        or _is_rescaled(layers[0], stack)
    ):
        return None
    numbers = [layer.membership.number for layer in layers if layer.membership]
    try:
        found, *others = Input.at(path).open().stacks
    except (OSError, ValueError):  # Only another reader can open it.
        return None
    is_same = (found.axes, found.data.shape) == (stack.axes, stack.data.shape)
    return path if is_same and not others and numbers == list(range(len(numbers))) else None


def _is_rescaled(layer: Snapshot, stack: Stack) -> bool:
    sizes = stack.voxel_size_um
    stated = tuple(layer.origin.voxel_size_um)[-len(sizes) :] or (None,) * len(sizes)
    return sizes != stated


def _axes_option(layer: Snapshot, chosen: str) -> str | None:
    """Name the file's axes, in its order, unless it states them as they were chosen."""
    assert layer.path
    stated = source_file.axes_in(layer.path)
    if layer.known_axes is None or UNKNOWN in stated:
        axes = "".join(c for c, n in zip(chosen, layer.finest.shape, strict=True) if n > 1)
        return None if axes == "YX" else axes
    # Our reader's layers are labelled as the file is, whatever their order.
    axes = stated.translate(str.maketrans(layer.known_axes, chosen))
    return None if axes == stated else axes


def _quoted(word: str) -> str:
    if os.name != "nt":
        return shlex.quote(word)
    # Windows' shells know no single quotes, and its names hold no double ones.
    return word if re.fullmatch(r"[\w.:\\-]+", word) else f'"{word}"'
