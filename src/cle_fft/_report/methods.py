"""The paragraph for a paper's methods."""

import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple

from cle_fft._model.records import ChannelRecord
from cle_fft._report.pictures import number
from cle_fft.options import CommandOptions, ConvolveOptions, DeconvolveOptions, RestoreOptions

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
    "sheared": "sheared for a skew of {[degrees]:g} degrees",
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


def channel_method(
    name: str, psf: str, given: Mapping[str, float | None], found: ChannelRecord
) -> ChannelMethod:
    """`given` has the channel's background and gain, where the user's were taken."""
    words = [f"a {option} of {value:g}" for option, value in given.items() if value]
    return ChannelMethod(
        ", and ".join([f"{name} used {psf}", *words]),
        found.get("iterations"),
        found.get("background") if given.get("background") is None else None,
        found.get("gain") if given.get("gain") is None else None,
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


def opening(options: CommandOptions, version: str, voxel_size: str) -> str:
    """Return the sentences about the method, with the version that made the output."""
    images = f"Images (voxel size {voxel_size})" if "?" not in voxel_size else "Images"
    mask = " Voxels outside a mask were left out of the fit." * ("mask" in options.given())
    start = f"{images} were deconvolved with cle-fft {version} ({options.command}), by"
    if isinstance(options, RestoreOptions):
        faults = (
            " Hot, dead, saturated and missing voxels were detected and left out, and flicker and "
            "jitter between planes were corrected where found."
        )
        return (
            f"{start} Richardson-Lucy iteration with a locally adaptive smoothness penalty "
            f"(smoothness {options.smoothness:g}), until the estimate or its residual settled or "
            f"for at most {options.max_iterations} iterations."
            f"{'' if options.no_auto_mask else faults}{mask}"
        )
    if isinstance(options, DeconvolveOptions):
        weight = options.regularization
        penalty = f" with total-variation regularisation (weight {weight:g})" if weight else ""
        count = "" if options.iterations else ", stopped by the error on held-out voxels"
        method = "accelerated Richardson-Lucy iteration with non-circulant edges"
        return f"{start} {method}{penalty}{count}.{mask}"
    assert isinstance(options, ConvolveOptions)
    verb = "correlated" if options.correlate else "convolved"
    edges = "repeated edge pixels" if options.extend_edges else "zeros"
    return f"{images} were {verb} by FFT in cle-fft {version}, with {edges} beyond the field."


def geometry(is_skewed: bool, corrects_drift: bool) -> str:
    """Return the sentences about what followed the method."""
    skew = " That was done in the raw planes, which were then deskewed by linear interpolation."
    drift = " Drift was measured by cross-correlation, and removed from all channels alike."
    return skew * is_skewed + drift * corrects_drift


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
