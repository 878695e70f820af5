"""The paragraph for a paper's methods."""

import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple

from cle_fft._batch.report.pictures import number
from cle_fft._methods.interface import Record

_WORDS = {
    "na": "NA {:g}",
    "wavelength_nm": "emission {:g} nm",
    "excitation_nm": "excitation {:g} nm",
    "immersion_index": "immersion index {:g}",
    "sample_index": "sample index {:g}",
    "depth_um": "depth {:g} µm",
    "pinhole_au": "pinhole {:g} Airy units",
    "disk_spacing": "pinholes {:g} diameters apart",
    "sheet_thickness_um": "sheet {:g} µm thick",
    "vectorial": "vectorial",
    "z_direction": "z direction {}",
    "varying": "varying with depth",
    "prepared": "a bead, freed of its background and centred",
    "resampled_from_um": "resampled to the image's voxels",
}
_LIBRARIES = {"numpy": "NumPy", "scipy": "SciPy", "pyopencl": "PyOpenCL"}


class ChannelMethod(NamedTuple):
    """How one channel of one stack was made. Stacks with equal `text` share a paragraph."""

    text: str
    iterations: int | None = None
    background: float | None = None
    gain: float | None = None


def channel_method(name: str, psf: str, parameters: Record, summary: Record) -> ChannelMethod:
    """`parameters` are those of the channel's own method."""
    given = [
        f"a {option} of {parameters[option]:g}"
        for option in ("background", "gain")
        if parameters.get(option)
    ]
    return ChannelMethod(
        ", and ".join([f"{name} used {psf}", *given]),
        summary.get("iterations"),
        *(None if parameters.get(one) else summary.get(one) for one in ("background", "gain")),
    )


def psf_in_words(description: Mapping[str, Any], role: str) -> str:
    """`description` is that of a `Kernel`."""
    words = [text.format(description[name]) for name, text in _WORDS.items() if name in description]
    if "model" in description:
        origin = f"a computed {description['model'].replace('_', ' ')} PSF"
    elif "file" in description:
        origin = f"the {role} in {description['file']}"
    else:
        origin = f"a supplied {role}"
    return f"{origin} ({', '.join(words)})" if words else origin


def opening(record: Mapping[str, Any], voxel_size: str) -> str:
    """Return the sentences about the method, with the version that made the output."""
    given = record["parameters"]
    images = f"Images (voxel size {voxel_size})" if "?" not in voxel_size else "Images"
    program = f"cle-fft {record['version']}"
    mask = " Voxels outside a mask were left out of the fit." if given.get("mask") else ""
    if given["command"] == "convolve":
        verb = "correlated" if given["correlate"] else "convolved"
        edges = "repeated edge pixels" if given["extend_edges"] else "zeros"
        return f"{images} were {verb} by FFT in {program}, with {edges} beyond the field."
    if given["command"] == "restore":
        faults = (
            " Hot, dead, saturated and missing voxels were detected and left out, and flicker and "
            "jitter between planes were corrected where found."
        )
        return (
            f"{images} were deconvolved with {program} (restore), by Richardson-Lucy iteration "
            "with a locally adaptive smoothness penalty (smoothness "
            f"{given['smoothness']:g}), until the estimate or its residual settled or for at most "
            f"{given['max_iterations']} iterations.{faults if given['finds_faults'] else ''}{mask}"
        )
    weight = given["regularization"]
    penalty = f" with total-variation regularisation (weight {weight:g})" if weight else ""
    count = "" if given["iterations"] else ", stopped by the error on held-out voxels"
    return (
        f"{images} were deconvolved with {program} (deconvolve), by accelerated Richardson-Lucy "
        f"iteration with non-circulant edges{penalty}{count}.{mask}"
    )


def paragraph(first: str, stacks: Sequence[Sequence[ChannelMethod]], dtype: str) -> str:
    """Give what differs between the stacks as ranges."""
    sentences = [first]
    for channel in zip(*stacks, strict=True):
        texts, iterations, backgrounds, gains = zip(*channel, strict=True)
        found = [
            template.format(_range(values))
            for template, values in (
                ("{} iterations", iterations),
                ("estimated background {}", backgrounds),
                ("estimated gain {} counts per photon", gains),
            )
            if None not in values
        ]
        sentences.append(f"{texts[0]}{'; ' * bool(found)}{', '.join(found)}.")
    return " ".join([*sentences, f"Results were saved as {dtype}."])


def versions() -> str:
    libraries = (f"{name} {metadata.version(package)}" for package, name in _LIBRARIES.items())
    return ", ".join([f"Python {platform.python_version()}", *libraries])


def _range(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(map(number, (min(values), max(values)))))
