"""An image and what its file says about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cle_fft._io.sources import View

AXES = "TCZYX"
Z_DIRECTIONS = ("away", "toward")
REFRACTIVE_INDICES = {"air": 1.0, "water": 1.333, "silicone": 1.406, "glycerol": 1.47, "oil": 1.515}

# OME's acquisition modes, and what else people call them.
_MODES = {
    "WideField": ("epifluorescence",),
    "LaserScanningConfocalMicroscopy": ("confocal", "laserscanningconfocal", "lsm", "clsm"),
    "SpinningDiskConfocal": ("spinningdisk", "spinningdisc"),
    "MultiPhotonMicroscopy": ("multiphoton", "twophoton", "2photon"),
    "StructuredIllumination": ("sim",),
    "SecondHarmonicGenerationImaging": ("shg",),
    "SPIM": ("lightsheet",),
    "BrightField": ("transmitted", "transmittedlight", "dic", "phase", "phasecontrast"),
} | dict.fromkeys(
    (
        "FluorescenceCorrelationSpectroscopy", "FluorescenceLifetime", "FSM", "LCM",
        "NearFieldScanningOpticalMicroscopy", "Other", "PALM", "SingleMoleculeImaging",
        "SlitScanConfocal", "SpectralImaging", "STED", "STORM", "SweptFieldConfocal", "TIRF",
        "TotalInternalReflection",
    ),
    (),
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Channel:
    """What is known of one channel. None stands for unknown.

    Parameters
    ----------
    wavelength_nm : float
        Of the emission.
    mode : str
        OME's acquisition mode, such as "WideField". Transmitted light is "BrightField".
    pinhole_um : float
        The diameter of the pinhole itself: `Stack.magnification` times that in the specimen.
    pinhole_au : float
        The same in Airy units. Where a file gives both, this is the surer.
    colour : str
        In which it is shown, as "#RRGGBB".
    """

    name: str | None = None
    wavelength_nm: float | None = None
    excitation_nm: float | None = None
    mode: str | None = None
    pinhole_um: float | None = None
    pinhole_au: float | None = None
    colour: str | None = None


@dataclass(frozen=True, eq=False)
class Stack:
    """An image at one stage position, with its calibration. None stands for unknown.

    Parameters
    ----------
    data : array
    axes : str
        A letter for each axis, in the order of "TCZYX", and at least "YX".
    voxel_size_um, origin_um : tuple
        One entry for each of z, y and x that `axes` has, or none at all.
    channels : tuple of Channel
        One for each channel, or none at all.
    record : mapping
        What cle-fft did to the image, as JSON types.
    magnification : float
        The objective's.
    z_direction : str
        "away" if later slices lie farther from the coverslip, or "toward".
    is_deconvolved : bool
        Whether the file says that the microscope's software deconvolved it.
    """

    data: Any = field(repr=False)
    axes: str
    voxel_size_um: tuple[float | None, ...] = field(default=(), kw_only=True)
    origin_um: tuple[float | None, ...] = field(default=(), kw_only=True)
    time_step_s: float | None = field(default=None, kw_only=True)
    channels: tuple[Channel, ...] = field(default=(), kw_only=True)
    na: float | None = field(default=None, kw_only=True)
    immersion_index: float | None = field(default=None, kw_only=True)
    name: str | None = field(default=None, kw_only=True)
    record: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    magnification: float | None = field(default=None, kw_only=True)
    z_direction: str | None = field(default=None, kw_only=True)
    is_deconvolved: bool = field(default=False, kw_only=True)


def lengths_of(stack: Stack) -> dict[str, int]:
    """Return the length of all five axes; those that it lacks have one."""
    return dict.fromkeys(AXES, 1) | dict(zip(stack.axes, stack.data.shape, strict=True))


def spatial_axes(stack: Stack) -> str:
    return "ZYX" if "Z" in stack.axes else "YX"


def by_axis(values: tuple[float | None, ...]) -> dict[str, float]:
    """Label the known ones of a stack's voxel sizes or coordinates."""
    pairs = zip("XYZ", reversed(values), strict=False)
    return {axis: float(value) for axis, value in pairs if value is not None}


def channels_of(stack: Stack) -> tuple[Channel, ...]:
    """Return an entry for each channel, even if nothing is known of them."""
    return tuple(stack.channels) or (Channel(),) * lengths_of(stack)["C"]


def ome_mode(channel: Channel) -> str | None:
    """Return OME's name for the channel's mode, however that is spelt, or None if it has none."""
    word = "".join(filter(str.isalnum, channel.mode or "")).lower()
    return next((name for name, others in _MODES.items() if word in (name.lower(), *others)), None)


def steps_of(stack: Stack) -> dict[str, float]:
    """Return the known steps by axis, in micrometres or seconds."""
    return by_axis(stack.voxel_size_um) | ({"T": stack.time_step_s} if stack.time_step_s else {})


def channel_view(stack: Stack, number: int) -> View:
    """Return one channel, without the channel axis."""
    others = [axis for axis, code in enumerate(stack.axes) if code != "C"]
    return View(stack.data, others, {stack.axes.find("C"): number})
