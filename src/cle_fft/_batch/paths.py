"""Which files a batch reads, and what it calls their outputs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cle_fft._batch.notes import Note
from cle_fft._batch.operations import Operation
from cle_fft._batch.options import Options
from cle_fft._batch.report.naming import is_page
from cle_fft._io.formats import SUFFIXES, bare_name, format_of, is_image_name, unread_format
from cle_fft._io.outputs import is_zarr, protect
from cle_fft._words import Message

_RESULT_ENDINGS = ("_restored", "_deconvolved", "_convolved")
# Microscopes have too many formats to list, so any other file may be an image.
_NO_IMAGES = re.compile(
    r"\.(csv|db|docx|html?|ijm|ini|ipynb|json|log|md|ome|partial|py|sh|tsv|txt|xlsx|xml|ya?ml)",
    re.I,
)
_MOST_NAMED = 10


class Listing(NamedTuple):
    """Each input's output, and why the other entries of the input folders are left out."""

    outputs: dict[Path, Path]
    left_out: dict[Path, Note]


def listing_of(
    inputs: Sequence[Path], output: Path, operation: Operation, options: Options
) -> Listing:
    """Make the output folder too, unless it is a dry run."""
    if not inputs:
        raise ValueError("There is no input. Give a file or a folder.")
    is_single = len(inputs) == 1 and not _is_folder(inputs[0])
    if options.report and not is_single and not is_page(options.report):
        raise ValueError(Message("As a picture, {report} draws one input. End its name in .html."))
    if _names_a_file(output, is_single, options):
        return Listing({inputs[0]: output}, {})

    # A PSF often lies beside the images.
    seen = {path.resolve() for path in operation.paths} - {path.resolve() for path in inputs}
    suffix = f"_{operation.participle}{SUFFIXES[options.format or 'ome-tiff']}"
    listing = Listing({}, {})
    for path in inputs:
        is_listed = _is_folder(path)
        for source in _entries(path) if is_listed else [path]:
            if source.resolve() in seen:
                continue
            if is_listed and (reason := _reason_to_leave_out(source)):
                listing.left_out[source] = reason
            else:
                seen.add(source.resolve())
                listing.outputs[source] = output / (bare_name(source) + suffix)
    expected = {path.resolve() for path in (output, *listing.outputs.values(), *inputs)}
    for path in [path for path in listing.left_out if path.resolve() in expected]:
        del listing.left_out[path]
    if not listing.outputs:
        reasons = [note.text for note in listing.left_out.values()][:_MOST_NAMED]
        raise FileNotFoundError(" ".join([f"{inputs[0]} holds no image to process.", *reasons]))
    protect(next(iter(listing.outputs.values())), filter(is_zarr, listing.outputs))
    if not options.dry_run:
        output.mkdir(parents=True, exist_ok=True)
    return listing


def _names_a_file(output: Path, is_single: bool, options: Options) -> bool:
    """Raise if it suits neither a file nor a folder."""
    named_format = format_of(output)
    if named_format and not is_single:
        raise ValueError(
            Message(
                "There are several inputs, so {output} takes a folder, not {name}.",
                name=output.name,
            )
        )
    if named_format and options.format not in (None, named_format):
        raise ValueError(
            Message(
                "The name {name} means {kind}. Drop {format}.", name=output.name, kind=named_format
            )
        )
    has_suffix = is_single and output.suffix[1:2].isalpha() and not output.is_dir()
    if not named_format and (output.is_file() or has_suffix):
        raise ValueError(
            f"End the name of {output} in .ome.tif, .tif (ImageJ) or .ome.zarr, or name a folder."
        )
    return bool(named_format)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def _entries(folder: Path) -> list[Path]:
    """List all that may be an image or hold some."""
    paths = (folder / name for name in sorted(os.listdir(folder)) if not name.startswith("."))
    return [path for path in paths if not _NO_IMAGES.fullmatch(path.suffix)]


def _reason_to_leave_out(path: Path) -> Note | None:
    is_image = is_image_name(path) or is_zarr(path)
    if is_image and bare_name(path).endswith(_RESULT_ENDINGS):
        return Note(f"{path} is left out as an earlier result. Name it as an input to take it.")
    if is_image:
        return None
    if path.is_dir():
        return Note(f"The subfolder {path} is left out. Name it as an input to take its images.")
    return Note(
        f"{path} is left out, since {unread_format(path) or 'its format'} is not read. If it is an "
        "image, convert it to OME-TIFF.",
        is_warning=True,
    )
