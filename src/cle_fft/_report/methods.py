"""The paragraph for a paper's methods."""

import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple

from cle_fft._model.records import ChannelRecord
from cle_fft._model.stack import Channel
from cle_fft._psf.modes import direction_in_words
from cle_fft._report.pictures import number
from cle_fft.notes import format_shape
from cle_fft.options import (
    CommandOptions,
    ConvolveOptions,
    DeconvolveOptions,
    Microscope,
    RestoreOptions,
)

_MODELS = {
    "spinning_disk": "spinning-disk confocal",
    "two_photon": "two-photon",
    "light_sheet": "light-sheet",
}
_OPTICS = {
    "na": "a numerical aperture of {:g}",
    "wavelength_nm": "emission at {:g} nm",
    "excitation_nm": "excitation at {:g} nm",
    "immersion_index": "an immersion medium of refractive index {:g}",
    "sample_index": "a specimen of refractive index {:g}",
    "depth_um": "a depth of {:.3g} µm at the middle plane",
    "pinhole_au": "a pinhole of {:.3g} Airy units",
    "disk_spacing": "pinholes {:g} diameters apart",
    "sheet_thickness_um": "a sheet {:g} µm thick",
}
_TREATMENTS = {
    "prepared": "freed of its background and centred",
    "resampled_from_um": "resampled to the image's voxels",
    "sheared": "sheared for a skew of {[degrees]:g} degrees",
}
_REFERENCES = {
    "Bertero and Boccacci 2005": "Bertero M, Boccacci P (2005) Astron Astrophys 437:369-374.",
    "Dey et al. 2006": "Dey N et al. (2006) Microsc Res Tech 69:260-266.",
    "Gibson and Lanni 1992": "Gibson SF, Lanni F (1992) J Opt Soc Am A 9:154-166.",
    "Hanser et al. 2004": "Hanser BM et al. (2004) J Microsc 216:32-48.",
    "Lucy 1974": "Lucy LB (1974) Astron J 79:745-754.",
    "Richards and Wolf 1959": "Richards B, Wolf E (1959) Proc R Soc Lond A 253:358-379.",
    "Richardson 1972": "Richardson WH (1972) J Opt Soc Am 62:55-59.",
    "Wang and Miller 2014": "Wang H, Miller PC (2014) IEEE Trans Image Process 23:848-854.",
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
    background, gain = given["background"], given["gain"]
    sentences = [f"{name} used {psf}."]
    if background is not None:
        sentences.append(f"Its background was set to {background:g} counts.")
    if gain is not None:
        sentences.append(f"Its gain was set to {gain:g} counts per photon.")
    return ChannelMethod(
        " ".join(sentences),
        found.get("iterations"),
        found.get("background") if background is None else None,
        found.get("gain") if gain is None else None,
    )


def assumptions(
    description: Mapping[str, Any], channel: Channel, options: object, *, knew_direction: bool
) -> dict[str, str]:
    """Say, by its key, of each value of a computed PSF that neither file nor user gave."""
    if "model" not in description or not isinstance(options, Microscope):
        return {}
    pinhole = options.pinhole
    is_converted = pinhole.is_physical if pinhole else not channel.pinhole_au
    remarks = {
        "model": description["model"] == "widefield" and not channel.mode and "assumed",
        "excitation_nm": description.get("excitation_nm") != channel.excitation_nm and "assumed",
        "pinhole_au": is_converted and "converted from its diameter",
        "depth_um": options.depth is None and "assuming that the stack starts at the coverslip",
        "z_direction": not knew_direction and "inferred from the image",
    }
    if is_converted and not options.magnification:
        remarks["pinhole_au"] = "converted from its diameter, at an assumed magnification"
    return {name: remark for name, remark in remarks.items() if remark and name in description}


def psf_in_words(description: Mapping[str, Any], role: str, assumed: Mapping[str, str]) -> str:
    """`description` is that of a `Kernel`."""

    def remarked(name: str, text: str) -> str:
        return f"{text} ({assumed[name]})" if name in assumed else text

    if "model" in description:
        model = remarked("model", _MODELS.get(description["model"], description["model"]))
        vectorial = "; vectorial, after Richards and Wolf 1959" * bool(description.get("vectorial"))
        words = f"a computed {model} PSF (Gibson and Lanni 1992{vectorial})"
    elif "file" in description:
        words = f"the {role} in {description['file']}"
    else:
        words = f"a supplied {role}"
    optics = [
        remarked(name, text.format(description[name]).replace(" 1 Airy units", " 1 Airy unit"))
        for name, text in _OPTICS.items()
        if name in description
    ]
    words += f" for {_listed(optics)}" if optics else ""
    if treatments := [
        text.format(description[n]) for n, text in _TREATMENTS.items() if n in description
    ]:
        words += f", {_listed(treatments)}"
    if direction := description.get("z_direction"):
        words += remarked("z_direction", f". The planes ran {direction_in_words(direction)}")
    if varying := description.get("varying"):
        words += f". {len(varying['planes'])} PSFs were blended along z"
        if depths := varying.get("depths_um"):
            words += f", for depths from {min(depths):.3g} to {max(depths):.3g} µm"
    return words


def pupil_in_words(description: Mapping[str, Any], found: ChannelRecord) -> str:
    """Return what follows `psf_in_words`, where a pupil was fitted."""
    if "aberrations" in description:
        shift = ", as was the channel's shift, which was removed" * any(description["shift_um"])
        return f". Its pupil was retrieved from beads (Hanser et al. 2004){shift}"
    if not found.get("aberrations"):
        return ""
    return f". Its pupil was fitted to the specimen (Strehl ratio {found['strehl_ratio']:.2f})"


def voxel_in_words(sizes: Sequence[float | None]) -> str:
    """With the order of its axes, or nothing if no size is known."""
    known = {axis: size for axis, size in zip("xyz", sizes[::-1], strict=False) if size}
    lengths = format_shape(known.values()).replace("x", " × ")  # noqa: RUF001
    return f"{lengths} µm in {_listed(list(known))}" if known else ""


def opening(options: CommandOptions, version: str, voxel_size: str) -> str:
    """Return the sentences about the method, with the version that made the output."""
    images = f"Images with voxels of {voxel_size}" if voxel_size else "Images"
    mask = " Voxels outside a mask were left out of the fit." * ("mask" in options.given())
    start = (
        f"{images} were deconvolved with cle-fft {version} ({options.command}), by "
        "Richardson-Lucy iteration (Richardson 1972; Lucy 1974) with non-circulant edges (Bertero "
        "and Boccacci 2005)"
    )
    if isinstance(options, RestoreOptions):
        faults = (
            " Hot, dead, saturated and missing voxels were detected and left out, and flicker and "
            "jitter between planes were corrected where found."
        )
        return (
            f"{start} and a locally adaptive smoothness penalty (smoothness "
            f"{options.smoothness:g}). It ran until the estimate or its residual settled, or for "
            f"at most {options.max_iterations} iterations."
            f"{'' if options.no_auto_mask else faults}{mask}"
        )
    if isinstance(options, DeconvolveOptions):
        sentences = [f"{start} and acceleration (Wang and Miller 2014)."]
        if weight := options.regularization:
            sentences.append(f"Total variation (Dey et al. 2006) had a weight of {weight:g}.")
        if not options.iterations:
            sentences.append("The number of iterations was chosen by the error on held-out voxels.")
        return " ".join(sentences) + mask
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
        texts, iterations, backgrounds, gains = map(_known, zip(*channel, strict=True))
        sentences.append(texts[0])
        estimates = [
            template.format(_range(values))
            for template, values in (
                ("an estimated background of {} counts", backgrounds),
                ("an estimated gain of {} counts per photon", gains),
            )
            if values
        ]
        if iterations:
            count = f"{_range(iterations)} iteration{'s' * (max(iterations) != 1)}"
            sentences.append(f"It took {count}{', with ' * bool(estimates)}{_listed(estimates)}.")
    libraries = (f"{name} {metadata.version(package)}" for package, name in _LIBRARIES.items())
    software = _listed([f"Python {platform.python_version()}", *libraries])
    return " ".join(
        [*sentences, f"Results were saved as {dtype}. The software ran with {software}."]
    )


def references(paragraphs: Sequence[str]) -> list[str]:
    return [work for cited, work in _REFERENCES.items() if any(cited in p for p in paragraphs)]


def _known(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if value is not None]


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _range(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(map(number, (min(values), max(values)))))
