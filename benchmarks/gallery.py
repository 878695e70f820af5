"""Restore every real fluorescence file, and draw raw and restored side by side in xy and xz.

python -m benchmarks.gallery DATA OUTPUT [NAME ...]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from scipy import ndimage

from cle_fft import batch, io

_DAPI = {"voxel_size": (0.3, 0.13, 0.13), "na": 1.45, "immersion": 1.512, "wavelength": 461}
_BEAD = {"voxel_size": (0.3, 0.13, 0.13), "na": 0.85, "immersion": "air", "wavelength": 520}
# Where a file states no optics, these are likely ones for its voxels.
_OIL = {"na": 1.4, "immersion": "oil", "wavelength": 520}
# Each picture's file and options. A PSF is a path beside the file.
FILES = {
    "dapi": ("microscopy/dapi_001.tif", _DAPI),
    "dapi_with_psf": ("microscopy/dapi_001.tif", {"psf": "dapi_psf.tif"}),
    "lines": ("microscopy/confocal_lines.tif", {"psf": "confocal_psf.tif"}),
    "confocal_beads": ("microscopy/confocal_beads.tif", {"psf": "confocal_psf.tif"}),
    "widefield_bead": ("microscopy/widefield_bead_na085.tif", _BEAD),
    "measured_psf": ("microscopy/measured_psf_8bit.tif", {"psf": "measured_psf_8bit.tif"}),
    "cluster": ("vendor/cluster.nd2", {}),
    "yeast": ("vendor/example-cerevisiae.nd2", {}),
    "airyscan": ("vendor/xyz__multiple_images.czi", {"position": [0]}),
    "cell_discoverer": ("vendor/CD_s_1_t_3_c_2_z_5.czi", {}),
    "xz_planes": ("vendor/xz-example.lif", {"position": [1]}),
    "toxoplasma": ("vendor/toxo.dv", {}),
    "neuron": ("vendor/PyramidalCell.ims", _OIL | {"pinhole": 1}),
    "spectral": ("vendor/spectral_mixture.lsm", _OIL | {"pinhole": 1, "channel": [8, 16]}),
    "imagexpress": ("vendor/imagexpress_plane.tif", {}),
    "composite": (
        "tiff/imagej_composite_cyx.tif",
        {"voxel_size": (0.656, 0.656), "na": 0.45, "immersion": "air", "wavelength": 520},
    ),
    "timelapse": (
        "tiff/tifffile_timelapse_no_axes.tif",
        {
            "voxel_size": (0.65, 0.65),
            "na": 0.4,
            "immersion": "air",
            "wavelength": 670,
            "axes": "TYX",
        },
    ),
}


def restored(name: str, data: Path, folder: Path) -> tuple[list, batch.Outcome]:
    """Return each channel's raw and restored first frame, with three axes, and the outcome."""
    path, options = data / FILES[name][0], dict(FILES[name][1])
    if "psf" in options:
        options["psf"] = path.with_name(options["psf"])
    (outcome,) = batch.restore(path, folder / f"{name}.ome.tif", overwrite=True, **options)
    if outcome.error:
        raise outcome.error
    position = options.get("position", [0])[0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*does not label its axis")
        raw = _channels(io.read(path, position=position, axes=options.get("axes")))
    raw = raw[options.get("channel", slice(None))]
    return list(zip(raw, _channels(io.read(outcome.output)), strict=True)), outcome


def _channels(stack: io.Stack) -> np.ndarray:
    lengths = dict(zip(stack.axes, stack.data.shape, strict=True))
    return np.reshape(stack.data, [lengths.get(axis, 1) for axis in "TCZYX"])[0].astype(float)


def draw(pairs: list, outcome: batch.Outcome, path: Path) -> None:
    """A row for each channel. Grey is the root of the light, so that faint artefacts show."""
    is_stack = len(pairs[0][0]) > 1
    figure = Figure((16 if is_stack else 12, 4.2 * len(pairs) * (1 if is_stack else 1.4)))
    rows = figure.subplots(len(pairs), 5 if is_stack else 2, squeeze=False)
    sizes = io.read(outcome.output).voxel_size_um
    aspect = sizes[0] / sizes[-1] if is_stack and None not in sizes else 2
    for number, (axes, pair) in enumerate(zip(rows, pairs, strict=True)):
        calm = ndimage.gaussian_filter(pair[0], (0.5, 2, 2))
        z, y, _ = np.unravel_index(calm.argmax(), calm.shape)
        for column, (title, image) in enumerate(zip(("raw", "restored"), pair, strict=True)):
            image = image - np.quantile(image, 0.001)
            scale = {"cmap": "gray", "norm": PowerNorm(0.5, 0, np.quantile(image[z], 0.9995) or 1)}
            axes[column].imshow(image[z], interpolation="nearest", **scale)
            axes[column].set(title=f"{title}, xy", xticks=[], yticks=[])
            if is_stack:
                axes[2 + column].imshow(
                    image[:, y], aspect=aspect, interpolation="nearest", **scale
                )
                axes[2 + column].set(title=f"{title}, xz", xticks=[], yticks=[])
                axes[4].plot(image.mean(axis=(1, 2)), label=title)
        if is_stack:
            axes[4].set(title="mean of each plane", ylim=0)
            axes[4].legend()
        axes[0].set_ylabel(f"channel {number}")
    figure.suptitle(outcome.input.name)
    figure.tight_layout()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("names", nargs="*", default=list(FILES))
    arguments = parser.parse_args()
    if arguments.output.resolve().is_relative_to(Path(__file__).resolve().parents[1]):
        parser.error("The data's licences keep its pictures out of the repository.")
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        started = time.perf_counter()
        pairs, outcome = restored(name, arguments.data, arguments.output)
        draw(pairs, outcome, arguments.output / f"{name}.png")
        print(f"{name}, {time.perf_counter() - started:.0f} s: {outcome.summary}", flush=True)
        print(*(f"  {text}\n" for text in outcome.warnings), sep="", end="")


if __name__ == "__main__":
    main()
