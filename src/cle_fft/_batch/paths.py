"""Which files a batch reads, and what it calls their outputs."""

import collections
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cle_fft._batch.notes import Note
from cle_fft._batch.operations import Operation
from cle_fft._batch.options import Options
from cle_fft._batch.report.naming import is_page
from cle_fft._io.formats import (
    SUFFIXES,
    bare_name,
    checked_zarr_version,
    format_of,
    is_image_name,
    is_vendor_name,
    unread_format,
)
from cle_fft._io.numbered import Numbered, numbered_among, numbered_like
from cle_fft._io.outputs import is_zarr, protect
from cle_fft._io.readers import is_data_set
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
    # The files that are numbered like an input, for the first of each such group.
    numbered: dict[Path, Numbered]


def listing_of(
    inputs: Sequence[Path], output: Path, operation: Operation, options: Options
) -> Listing:
    """Make the output folder too, unless it is a dry run."""
    if not inputs:
        raise ValueError("There is no input. Give a file or a folder.")
    sources, left_out = _sources(inputs, operation)
    is_single = len(inputs) == 1 and not _is_folder(inputs[0])
    if not options.sequence:
        names = {source: bare_name(source) for source in sources}
        numbered = {one.first: one for one in numbered_among(sources, 1)}
    else:
        count = len(options.sequence)
        groups = [numbered_like(inputs[0], count)] if is_single else numbered_among(sources, count)
        numbered = {one.first: one for one in groups}
        names, is_single = {one.first: one.name for one in groups}, len(groups) == 1
    if options.report and not is_single and not is_page(options.report):
        raise ValueError(Message("As a picture, {report} draws one input. End its name in .html."))
    if _names_a_file(output, is_single, options):
        checked_zarr_version(options.zarr_version, format_of(output))
        return Listing(dict.fromkeys(names, output), left_out, numbered)

    kind = options.format or ("ome-zarr" if options.zarr_version else "ome-tiff")
    suffix = f"_{operation.participle}{SUFFIXES[kind]}"
    outputs = {source: output / (name + suffix) for source, name in _told_apart(names).items()}
    listing = Listing(outputs, left_out, numbered)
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


def _sources(inputs: Sequence[Path], operation: Operation) -> tuple[list[Path], dict[Path, Note]]:
    """Return the images, and why the other entries of the folders are left out."""
    # A PSF often lies beside the images.
    seen = {path.resolve() for path in operation.paths} - {path.resolve() for path in inputs}
    sources, left_out = [], {}
    for path in inputs:
        is_listed = _is_folder(path)
        for source in _entries(path) if is_listed else [path]:
            if source.resolve() in seen:
                continue
            if is_listed and (reason := _reason_to_leave_out(source)):
                left_out[source] = reason
            else:
                seen.add(source.resolve())
                sources.append(source)
    return sources, left_out


def _told_apart(names: dict[Path, str]) -> dict[Path, str]:
    """A microscope's file often lies beside its export. Then a.czi gives a_czi, and a.tif a."""
    counts = collections.Counter(names.values())
    return {
        path: f"{name}_{path.suffix[1:]}" if counts[name] > 1 and is_vendor_name(path) else name
        for path, name in names.items()
    }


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
    return path.is_dir() and not is_data_set(path)


def _entries(folder: Path) -> list[Path]:
    """List all that may be an image or hold some."""
    paths = (folder / name for name in sorted(os.listdir(folder)) if not name.startswith("."))
    return [path for path in paths if not _NO_IMAGES.fullmatch(path.suffix)]


def _reason_to_leave_out(path: Path) -> Note | None:
    is_image = is_image_name(path) or is_data_set(path)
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
