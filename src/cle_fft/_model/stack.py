"""An image and what its file says about it."""

import dataclasses
import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from cle_fft._model.lazy import Joined, Spread, View, as_dask
from cle_fft._model.records import Record

AXES = "TCZYX"
Z_DIRECTIONS = ("toward", "away")
# A Ti:sapphire laser tunes down to this.
MIN_TWO_PHOTON_NM = 680
REFRACTIVE_INDICES = {"air": 1.0, "water": 1.333, "silicone": 1.406, "glycerol": 1.47, "oil": 1.515}

# The models of a PSF, and what is copied instead, with OME's name for each.
MODES = {
    "widefield": "WideField",
    "confocal": "LaserScanningConfocalMicroscopy",
    "spinning_disk": "SpinningDiskConfocal",
    "two_photon": "MultiPhotonMicroscopy",
    "light_sheet": "SPIM",
    "transmitted": "BrightField",
}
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
# The short words also begin or end names of stains, such as TD Tomato, trans-Golgi and S phase.
_TRANSMITTED = re.compile(
    r"(?<![a-z])(bf|bright.?field|dic|t.?pmt|transmi(tted|ssion)|phase.?contrast)(?![a-z])"
    r"|^((pmt|led|lamp|ch)[\W\d_]*)?(dia|tl|td|trans|phase)([\W\d_]*(lamp|led|light|ph))?[\W\d_]*$",
    re.I,
)


class Plane(NamedTuple):
    """When and where the plane at frame `t` and slice `z` was taken. None stands for unknown.

    `time_s` counts from the start of the acquisition. `position` is the stage's z, y and x: in
    micrometres if it `is_in_um`, and otherwise in a unit that the file does not name.
    """

    t: int = 0
    z: int = 0
    time_s: float | None = None
    exposure_s: float | None = None
    position: tuple[float | None, ...] = (None, None, None)
    is_in_um: bool = True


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
    lut : bytes
        ImageJ's table of 256 reds, greens and blues, where it is no ramp of one colour.
    planes : tuple of Plane
        Those of which something is known.
    """

    name: str | None = None
    wavelength_nm: float | None = None
    excitation_nm: float | None = None
    mode: str | None = None
    pinhole_um: float | None = None
    pinhole_au: float | None = None
    colour: str | None = None
    lut: bytes | None = field(default=None, repr=False)
    planes: tuple[Plane, ...] = field(default=(), repr=False, compare=False)

    @property
    def is_transmitted(self) -> bool:
        """Whether it holds transmitted light. Many files tell only by its name, and no emission."""
        is_named_so = not self.wavelength_nm and names_transmitted_light(self.name)
        return ome_mode(self.mode) == MODES["transmitted"] or is_named_so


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
    record : Record
        What cle-fft did to the image, as JSON types.
    magnification : float
        The objective's.
    z_direction : str
        "away" if later slices lie farther from the coverslip, or "toward".
    is_deconvolved : bool
        Whether the file says that the microscope's software deconvolved it.
    skew_degrees : float
        Of a light sheet's raw planes: the angle between the stage's travel and the focal plane.
    relay_magnification : float
        Of the optics between the objective and the pinhole.
    date : datetime.datetime
        When the acquisition started.
    valid : array
        Of the data's shape, and False where the file holds no measurement and the data is zero.
        None if it holds all. One of another shape is ignored.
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
    record: Record = field(default_factory=Record, kw_only=True)
    magnification: float | None = field(default=None, kw_only=True)
    z_direction: str | None = field(default=None, kw_only=True)
    is_deconvolved: bool = field(default=False, kw_only=True)
    skew_degrees: float | None = field(default=None, kw_only=True)
    relay_magnification: float | None = field(default=1.0, kw_only=True)
    date: datetime.datetime | None = field(default=None, kw_only=True)
    valid: Any = field(default=None, kw_only=True, repr=False)

    @classmethod
    def arranged(cls, data: Any, axes: str) -> Self:
        """Return a view of an array whose axes are in any order, without those of length one."""
        lengths = dict(zip(axes, data.shape, strict=True))
        kept = "".join(code for code in AXES if code in "YX" or lengths.get(code, 1) > 1)
        return cls(View(data, [axes.index(code) for code in kept]), kept)

    @classmethod
    def joined(cls, stacks: Sequence[Self]) -> Self:
        """Return stacks of one channel each as the channels of one, with the first's metadata."""
        first, axis = stacks[0], int("T" in stacks[0].axes)
        for other in stacks[1:]:
            if "C" in other.axes or (other.axes, other.lengths) != (first.axes, first.lengths):
                raise ValueError(
                    f"{first.name} and {other.name} cannot be channels of one image. Each must be "
                    "one channel, with the same axes and shape. Take them one at a time."
                )
            if other.voxel_size_um != first.voxel_size_um:
                raise ValueError(
                    f"{first.name} and {other.name} differ in scale. Give them the same, or take "
                    "them one at a time."
                )
        if len(stacks) == 1:
            return first
        return dataclasses.replace(
            first,
            data=Joined([stack.data for stack in stacks], axis),
            valid=Joined(masks, axis) if (masks := all_valid(stacks)) else None,
            axes=first.axes[:axis] + "C" + first.axes[axis:],
            channels=tuple(channels_of(stack)[0] for stack in stacks),
        )

    @property
    def lengths(self) -> dict[str, int]:
        """The length along each of T, C, Z, Y and X; one along those that it lacks."""
        return dict.fromkeys(AXES, 1) | dict(zip(self.axes, self.data.shape, strict=True))

    @property
    def spatial_axes(self) -> str:
        """Those of z, y and x that it has."""
        return self.axes.replace("T", "").replace("C", "")

    @property
    def steps(self) -> dict[str, float]:
        """The known steps by axis, in micrometres or seconds."""
        return by_axis(self.voxel_size_um) | ({"T": self.time_step_s} if self.time_step_s else {})

    @property
    def corner_um(self) -> dict[str, float]:
        """The known parts of `origin_um`, by axis."""
        return by_axis(self.origin_um)

    def channel(self, number: int) -> Self:
        """Return a view of one channel, without the channel axis."""
        others = [axis for axis, code in enumerate(self.axes) if code != "C"]
        axis, valid = self.axes.find("C"), valid_of(self)

        def view(array: Any) -> Any:
            return array if axis < 0 or array is None else View(array, others, {axis: number})

        return dataclasses.replace(
            self,
            data=view(self.data),
            valid=view(valid),
            axes=self.axes.replace("C", ""),
            channels=(channels_of(self)[number],),
        )

    def with_channels(self, numbers: Sequence[int]) -> Self:
        """Return a view of some channels, in that order."""
        singles, axis = [self.channel(number) for number in numbers], self.axes.index("C")
        return dataclasses.replace(
            self,
            data=Joined([single.data for single in singles], axis),
            valid=Joined(masks, axis) if (masks := all_valid(singles)) else None,
            channels=tuple(single.channels[0] for single in singles),
        )

    def without_planes(self) -> Self:
        """Return it without what holds only for its own planes, to describe other data."""
        channels = tuple(dataclasses.replace(channel, planes=()) for channel in self.channels)
        return dataclasses.replace(self, channels=channels, valid=None)

    def lazy(self) -> Self:
        """Return it with its data as a dask array, in which a chunk is a plane or part of one."""
        return dataclasses.replace(self, data=as_dask(self.data))


def by_axis(values: tuple[float | None, ...]) -> dict[str, float]:
    """Label the known ones of a stack's voxel sizes or coordinates."""
    pairs = zip("XYZ", reversed(values), strict=False)
    return {axis: float(value) for axis, value in pairs if value is not None}


def channels_of(stack: Stack) -> tuple[Channel, ...]:
    """Return an entry for each channel, even if nothing is known of them."""
    return tuple(stack.channels) or (Channel(),) * stack.lengths["C"]


def planes_of(stack: Stack) -> list[tuple[Plane, ...]]:
    """Return each channel's planes. If some lie outside the data, it was cut, and none hold."""
    every, lengths = [channel.planes for channel in channels_of(stack)], stack.lengths
    places = ((plane.t, plane.z) for planes in every for plane in planes)
    fit = all(0 <= t < lengths["T"] and 0 <= z < lengths["Z"] for t, z in places)
    return every if fit else [()] * len(every)


def valid_of(stack: Stack) -> Any:
    """Return its `valid`, unless the data has been given another shape since."""
    shapes = [getattr(array, "shape", None) for array in (stack.valid, stack.data)]
    return stack.valid if shapes[0] == shapes[1] else None


def all_valid(stacks: Sequence[Stack]) -> list[Any]:
    """Return a `valid` for each stack, or nothing if none has one."""
    masks = list(map(valid_of, stacks))
    if all(mask is None for mask in masks):
        return []
    return [Spread(True, stacks[0].data.shape) if mask is None else mask for mask in masks]


def ome_mode(mode: str | None) -> str | None:
    """Return OME's name for a mode, however that is spelt, or None if it has none."""
    word = "".join(filter(str.isalnum, mode or "")).lower()
    return next((name for name, others in _MODES.items() if word in (name.lower(), *others)), None)


def names_transmitted_light(name: object) -> bool:
    return bool(_TRANSMITTED.search(str(name or "")))
