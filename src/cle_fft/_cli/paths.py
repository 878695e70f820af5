"""Which files a command reads, and what it calls their outputs."""

import argparse
import os
from pathlib import Path

from cle_fft._io.formats import SUFFIXES, bare_name, format_of, is_image_name
from cle_fft._io.outputs import is_zarr, protect

_RESULT_ENDINGS = ("_deconvolved", "_convolved")


def inputs_and_outputs(options: argparse.Namespace, ending: str) -> list[tuple[Path, Path]]:
    """Pair each input with its output. In an output folder, names gain `ending`."""
    output, named_format = options.output, format_of(options.output)
    is_single = len(options.inputs) == 1 and not _is_folder(options.inputs[0])
    if named_format:
        if not is_single:
            raise ValueError(f"There are several inputs, so -o takes a folder, not {output.name}.")
        if options.format not in (None, named_format):
            raise ValueError(f"The name {output.name} means {named_format}. Drop --format.")
        return [(options.inputs[0], output)]
    if output.is_file() or (is_single and output.suffix[1:2].isalpha() and not output.is_dir()):
        raise ValueError(
            f"End the name of {output} in .ome.tif, .tif (ImageJ) or .ome.zarr, or name a folder."
        )

    suffix = ending + SUFFIXES[options.format or "ome-tiff"]
    sources: dict[Path, Path] = {}
    for path in options.inputs:
        for source in _images_in(path) if _is_folder(path) else [path]:
            sources.setdefault(source.resolve(), source)
    # A PSF often lies beside the images.
    kernels = {path.resolve() for path in options.kernels or []} - set(
        map(Path.resolve, options.inputs)
    )
    pairs = [
        (source, output / (bare_name(source) + suffix))
        for resolved, source in sources.items()
        if resolved not in kernels
    ]
    if not pairs:
        raise FileNotFoundError(
            f"{options.inputs[0]} holds no TIFF, Zarr or .npy image to process. "
            "Earlier results are taken only if they are named one by one."
        )
    protect(pairs[0][1], filter(is_zarr, sources))
    if not options.dry_run:
        output.mkdir(parents=True, exist_ok=True)
    return pairs


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def _images_in(folder: Path) -> list[Path]:
    """Leave out hidden files, and the results of earlier runs."""
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    paths = (folder / name for name in names)
    return [
        path
        for path in paths
        if is_image_name(path) and not bare_name(path).endswith(_RESULT_ENDINGS)
    ]
