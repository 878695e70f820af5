"""Every option, declared once. Keywords, flags, widgets and records are made from these.

>>> option = RestoreOptions.declared()["wavelength"]
>>> option.kind.unit.symbol, option.kind.read("0.46, 0.52 um")
('nm', (460.0, 520.0))
"""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

from cle_fft._model import kinds
from cle_fft._model.kinds import Choice, Image, Number, Numbers, Switch
from cle_fft._model.stack import Z_DIRECTIONS
from cle_fft._model.units import AIRY_UNITS, COUNTS, MICROMETRES, NANOMETRES, PIXELS
from cle_fft.notes import invalid, list_options

__all__ = [
    "CalibrateOptions",
    "ConvolveOptions",
    "DeconvolveOptions",
    "Option",
    "PsfOptions",
    "RestoreOptions",
]
MAX_ITERATIONS = 250
# In degrees. Less is probably meant in radians.
_MIN_SKEW = 2

Auto = Literal["auto"]
_Value = TypeVar("_Value")
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Option:
    """One declaration. Its name in Python is its key in `Options.declared()`."""

    kind: kinds.Kind
    help: str
    default: Any = None
    # For a form; by default the name.
    label: str = ""
    # It takes one value for all channels, or one for each.
    per_channel: bool = False
    # Whether it decides a result. One that is new has to be "if set", or earlier runs would differ.
    recorded: Literal["always", "if set", "never"] = "never"
    # Its key in the record, and another keyword for it, where a release has fixed those.
    key: str = ""
    alias: str = ""
    # Its heading in --help, which is that of the class that declares it.
    group: str = ""

    @property
    def usual(self) -> str:
        """The default in words, if it is a value."""
        default = self.default
        if isinstance(default, bool):
            return "yes" * default
        return f"{default:g}" if isinstance(default, float) else str(default or "")

    @property
    def explanation(self) -> str:
        """The help, with the unit, the choices and the default."""
        unit, words = self.kind.unit.symbol, self.kind.suggestions
        parts = [
            f"{self.help} in {unit}" if unit else self.help,
            ", ".join(words),
            "one for all channels, or one for each" * self.per_channel,
            self.usual and f"default {self.usual}",
        ]
        return "; ".join(filter(None, parts))


def option(kind: kinds.Kind, help: str, default: Any = None, **more: Any) -> Any:
    return _field(Option(kind, help, default, **more))


def _field(declared: Option) -> Any:
    return dataclasses.field(default=declared.default, metadata={"option": declared})


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Checked values. Of a keyword, None stands for the default."""

    group: ClassVar[str] = ""

    @classmethod
    @functools.cache
    def declared(cls) -> Mapping[str, Option]:
        """Return the options by name, a command's own first."""
        options = {field.name: field.metadata["option"] for field in dataclasses.fields(cls)}
        return {
            name: dataclasses.replace(options[name], group=vars(owner)["group"])
            for owner in cls.__mro__
            for name in inspect.get_annotations(owner)
            if name in options
        }

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Take keywords as a user gave them."""
        declared = cls.declared()
        names = {option.alias: name for name, option in declared.items() if option.alias}
        if unknown := sorted(keywords.keys() - declared.keys() - names.keys()):
            raise TypeError(
                f"There is no option {', '.join(unknown)}. The options have the names of the "
                "command's flags, such as voxel_size."
            )
        values = {name: value for name, value in keywords.items() if name not in names}
        for alias, name in names.items():
            if keywords.get(alias) is not None:
                if values.get(name) is not None:
                    raise TypeError(f"{alias} is another name for {name}. Give one.")
                values[name] = declared[name].kind.checked(keywords[alias], alias)
        return cls(**values)

    @classmethod
    def checked(cls, name: str, value: object) -> Any:
        """Check the value of one option."""
        option = cls.declared()[name]
        value = option.default if value is None else value
        return None if value is None else option.kind.checked(value, name)

    def __post_init__(self) -> None:
        for name in self.declared():
            object.__setattr__(self, name, self.checked(name, getattr(self, name)))

    def given(self) -> list[str]:
        """Name the options that do not have their defaults."""
        values, defaults = vars(self), self._defaults().items()
        # An array is never compared, since no default is one.
        return [
            n for n, usual in defaults if type(values[n]) is not type(usual) or values[n] != usual
        ]

    @classmethod
    @functools.cache
    def _defaults(cls) -> Mapping[str, object]:
        return {name: cls.checked(name, None) for name in cls.declared()}

    def of_channel(self, names: Sequence[str], channel: int = 0, channels: int = 1) -> list[Any]:
        """Return some options' values for one channel, with None for "auto"."""
        values = [
            for_each_channel(getattr(self, name), channels, name)[channel]
            if self.declared()[name].per_channel
            else getattr(self, name)
            for name in names
        ]
        return [None if value == "auto" else value for value in values]

    def record(self) -> dict[str, object]:
        """Return the recorded options. Where all channels have one value, it stands once."""
        stored, given = {}, self.given()
        for name, option in self.declared().items():
            if option.recorded == "always" or (option.recorded == "if set" and name in given):
                value = getattr(self, name)
                if option.per_channel:
                    value = [None if level == "auto" else level for level in value]
                    value = value if len(set(value)) > 1 else value[0]
                stored[option.key or name] = value
        return stored


@dataclass(frozen=True, kw_only=True, eq=False)
class Microscope(Options):
    """What the user says about the microscope. None stands for what the file says."""

    group = "optics"

    voxel_size: tuple[float, ...] | None = option(
        Numbers("UM", MICROMETRES), "z y x, or y x,", recorded="always", key="voxel_size_um"
    )
    mode: tuple[str, ...] | None = option(
        kinds.Modes(), "the kind of microscope", label="Microscope", per_channel=True
    )
    na: float | None = option(Number(), "the objective's numerical aperture", label="NA")
    wavelength: tuple[float, ...] | None = option(
        Numbers("NM", NANOMETRES), "the emission", label="Emission", per_channel=True
    )
    immersion: float | None = option(kinds.Medium(), "an index, or a medium")
    sample_index: float | None = option(
        kinds.Medium(), "if not the immersion's", label="Sample medium"
    )
    depth: float | None = option(
        Number("UM", MICROMETRES, least=0), "of the stack's middle below the coverslip,"
    )
    num_psfs: int | Auto = option(
        Number("N", most=16, why_not_more="Five usually do.", is_whole=True, has_auto=True),
        "how many PSFs to blend along z, in a sample of another index",
        "auto",
        label="PSFs along z",
    )
    z_direction: str | None = option(
        Choice(*Z_DIRECTIONS), "whether later slices lie toward the coverslip or away from it"
    )
    pinhole: kinds.Pinhole | None = option(
        kinds.PinholeSize("AU", AIRY_UNITS, least=0),
        "makes the PSF confocal: its diameter, as 50um or",
    )
    excitation: tuple[float, ...] | None = option(
        Numbers("NM", NANOMETRES), "for confocal and two-photon PSFs: the laser", per_channel=True
    )
    magnification: float | None = option(
        Number("X"), "from the specimen to the pinhole, for a pinhole in micrometres"
    )
    disk_spacing: float | None = option(Number("N"), "in pinhole diameters, if not 5")
    sheet_thickness: float | None = option(
        Number("UM", MICROMETRES), "a light sheet's full width at half maximum", label="Sheet"
    )
    vectorial: bool = option(Switch(), "model polarisation", True)
    calibration: Any = option(
        Image(), "from `cle-fft calibrate`: the microscope's own PSF, and its channels' shifts"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.given()
        instead = next((name for name in ("psf", "beads") if name in given), None)
        if instead and (ignored := [name for name in given if name in self.replaced_by_a_psf()]):
            raise invalid(
                "{instead} supplies the PSF, so {ignored} would be ignored. Drop one.",
                instead=list_options(instead),
                ignored=list_options(*ignored),
            )
        if self.sample_index is None and (
            self.depth is not None or self.num_psfs not in (1, "auto")
        ):
            lone = list_options("num_psfs" if self.depth is None else "depth")
            raise invalid("{lone} has no effect without {sample_index}.", lone=lone)

    @staticmethod
    def replaced_by_a_psf() -> list[str]:
        """Name the options that have no effect where the PSF is supplied."""
        return [name for name in Microscope.declared() if name not in ("voxel_size", "mode")]


class _Skew(Number):
    """Degrees of either sign, or zero."""

    def check(self, value: Any) -> float:
        angle = super().check(value)
        if angle and not _MIN_SKEW <= abs(angle) <= 90:
            raise ValueError(f"is {angle:g}. Give {_MIN_SKEW} to 90 degrees of either sign, or 0.")
        return angle


@dataclass(frozen=True, kw_only=True, eq=False)
class Geometry(Options):
    """How the specimen moved: from plane to plane, and from one time point to the next."""

    group = "geometry"

    skew: float | None = option(
        _Skew("DEGREES", least=-math.inf),
        "the angle between a light sheet's focal plane and its stage's travel, whose step is the "
        "voxel's z; negative for the other direction, and 0 to ignore the file's",
        label="Skew (degrees)",
        recorded="if set",
    )
    psf_skew: float | None = option(
        _Skew("DEGREES", least=-math.inf),
        "the same for a supplied PSF, where neither its file nor its lean tells",
        label="PSF's skew (degrees)",
        recorded="if set",
    )
    correct_drift: bool = option(
        Switch(), "align the time points with the first", False, recorded="if set"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.psf_skew is not None and "psf" not in self.given():
            raise invalid("{psf_skew} has no effect without {psf}.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Files(Options):
    """Those that only a batch of files has."""

    group = "files"

    format: str | None = option(
        Choice("ome-tiff", "imagej", "ome-zarr"),
        "of the files in an output folder, if not OME-TIFF",
    )
    axes: str | None = option(
        kinds.Letters(),
        "the input's axes in order, such as ZCYX; T is time and P positions",
        recorded="always",
    )
    sequence: str | None = option(
        kinds.Letters(), "numbered files are one stack, along Z, T, C or as TZ"
    )
    position: tuple[int, ...] | None = option(
        Numbers("N", least=0, is_whole=True),
        "only these, or scenes or series; from 0",
        recorded="always",
        key="positions",
    )
    report: Path | None = option(
        kinds.FileName(), "NAME.html: a page to judge all results by; NAME.png: a picture of one"
    )
    resume: bool = option(Switch(), "skip the files and tiles that are finished", False)
    dry_run: bool = option(Switch(), "only tell the axes, optics, tiles and memory", False)


@dataclass(frozen=True, kw_only=True, eq=False)
class Output(Options):
    """What is written, and how."""

    group = "output"

    channel: tuple[str, ...] | None = option(kinds.Names(), "only these, by name or number from 0")
    dtype: str = option(
        Choice("float32", "uint16", "int16", "uint8"),
        "of the result; integers round and saturate",
        "float32",
        label="Data type",
        recorded="always",
    )
    zarr_version: str | None = option(
        Choice("0.4", "0.5"), "of OME-Zarr, if not 0.5", recorded="if set"
    )
    overwrite: bool = option(Switch(), "replace existing outputs", False)


@dataclass(frozen=True, kw_only=True, eq=False)
class Hardware(Options):
    """Where the work is done, and in what pieces."""

    group = "hardware"

    device: str | None = option(
        kinds.Kind(), "a number or part of a name that `cle-fft doctor` lists; it stays selected"
    )
    memory: int | None = option(kinds.ByteCount("SIZE"), "for each worker's tiles, such as 4GiB")
    tile_shape: tuple[int, ...] | None = option(
        Numbers("N", PIXELS, is_whole=True), "instead of a limit on the memory: z y x, or y x,"
    )
    workers: int | None = option(
        Number("N", is_whole=True), "start so many processes, spread over the GPUs"
    )
    scheduler: str | None = option(
        kinds.Kind(), "the address of a running dask cluster that sees the inputs"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory and self.tile_shape:
            text = "Both {tile_shape} and {memory} set the size of a tile. Give one."
            raise invalid(text)
        if self.scheduler and (self.workers or self.device):
            raise invalid(
                "The workers of {scheduler} are already running, each on its own device. "
                "Drop {workers} and {device}."
            )


@dataclass(frozen=True, kw_only=True, eq=False)
class CommandOptions(Files, Output, Hardware):
    """Those of anything that makes a stack from a stack."""

    # The command's name, and the word that ends the names of its results.
    command: ClassVar[str]
    suffix: ClassVar[str]


_PSF = (Image(is_repeated=True), "instead of the optics: one for all channels, or one for each")
_MASK = (Image(), "an image that is 0 or NaN at the voxels to ignore")


@dataclass(frozen=True, kw_only=True, eq=False)
class RestoreOptions(Microscope, Geometry, CommandOptions):
    """The options of `cle_fft.restore`."""

    command, suffix, group = "restore", "restored", "restoration"

    psf: Any = option(*_PSF)
    fit_psf: bool = option(
        Switch(),
        "fit the aberrations of a PSF from the optics to the specimen",
        True,
        label="Fit the PSF",
        recorded="if set",
    )
    background: tuple[float | Auto, ...] = option(
        Numbers("LEVEL", COUNTS, least=-math.inf, has_auto=True),
        "what the camera shows without light,",
        "auto",
        per_channel=True,
        recorded="always",
    )
    gain: tuple[float | Auto, ...] = option(
        Numbers("COUNTS", has_auto=True),
        "the camera's counts for one photon",
        "auto",
        per_channel=True,
        recorded="always",
    )
    mask: Any = option(*_MASK, "auto")
    no_auto_mask: bool = option(
        Switch(),
        "do not look for bad voxels, flicker and jitter",
        False,
        label="Mask nothing automatically",
        recorded="always",
    )
    smoothness: float = option(Number("FACTOR"), "2 is calmer, 0.5 sharper", 1.0, recorded="always")
    max_iterations: int = option(
        Number("N", is_whole=True), "the cap for each frame", MAX_ITERATIONS, recorded="always"
    )

    def __post_init__(self) -> None:
        if self.mask is None:  # No mask at all, not even the automatic one.
            object.__setattr__(self, "no_auto_mask", True)
        super().__post_init__()


@dataclass(frozen=True, kw_only=True, eq=False)
class DeconvolveOptions(Microscope, Geometry, CommandOptions):
    """The options of `cle_fft.deconvolve`."""

    command, suffix, group = "deconvolve", "deconvolved", "Richardson-Lucy"

    psf: Any = option(*_PSF)
    iterations: int | None = option(
        Number("N", is_whole=True),
        "by default it stops by itself",
        recorded="always",
        alias="num_iterations",
    )
    background: tuple[float, ...] = option(
        Numbers("LEVEL", COUNTS, least=0),
        "the camera's offset",
        0.0,
        per_channel=True,
        recorded="always",
    )
    regularization: float = option(
        Number(
            "WEIGHT",
            least=0,
            most=0.2,
            why_not_more="More would overwhelm the data; try near 0.002.",
        ),
        "of total variation, which smooths noise and keeps edges; try 0.002",
        0.0,
        recorded="always",
    )
    mask: Any = option(*_MASK)
    max_iterations: int = option(
        Number("N", least=2, is_whole=True),
        "the cap on the automatic count",
        MAX_ITERATIONS,
        recorded="if set",
    )
    # Blending triples the time of plain Richardson-Lucy, so it has to be asked for.
    num_psfs: int | Auto = _field(dataclasses.replace(Microscope.declared()["num_psfs"], default=1))


@dataclass(frozen=True, kw_only=True, eq=False)
class ConvolveOptions(CommandOptions):
    """The options of `cle_fft.batch.convolve`."""

    command, suffix, group = "convolve", "convolved", "convolution"

    kernel: Any = option(
        Image(is_repeated=True),
        "centred, and not normalised: one for all channels, or one for each",
    )
    correlate: bool = option(Switch(), "do not mirror the kernel", False, recorded="always")
    extend_edges: bool = option(
        Switch(), "repeat the edge pixels, instead of zeros", False, recorded="always"
    )
    voxel_size: tuple[float, ...] | None = _field(Microscope.declared()["voxel_size"])

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel is None:
            raise invalid("There is nothing to convolve with. Give {kernel}.")


@dataclass(frozen=True, kw_only=True, eq=False)
class PsfOptions(Microscope):
    """The options of `cle_fft.psf.make`."""

    group = "PSF"

    beads: Any = option(Image(), "an image of beads, instead of the optics")
    shape: tuple[int, ...] | None = option(Numbers("N", PIXELS, is_whole=True), "z y x, or y x,")


@dataclass(frozen=True, kw_only=True, eq=False)
class CalibrateOptions(Microscope):
    """The options of `cle_fft.calibrate`."""

    group = "beads"

    bead_size: float = option(
        Number("UM", MICROMETRES, least=0, most=2, why_not_more="Is it nanometres?"),
        "their diameter",
        0.1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if unused := [name for name in ("calibration", "num_psfs") if name in self.given()]:
            raise invalid("{names} is not for beads. Leave it out.", names=list_options(*unused))


def takes_options(
    options: type[Options], without: Collection[str] = ()
) -> Callable[[_Function], _Function]:
    """Decorate a function whose `**options` are these."""

    def decorate(function: _Function) -> _Function:
        *own, _ = inspect.signature(function).parameters.values()
        lines = ["Other Parameters", "----------------"]
        for name, option in options.declared().items():
            if name in without or name in (parameter.name for parameter in own):
                continue
            names = [name, option.alias] if option.alias else [name]
            own += [
                inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=option.default)
                for keyword in names
            ]
            lines += [
                ", ".join(names),
                f"    {option.explanation[0].upper()}{option.explanation[1:]}.",
            ]
        text, heading, rest = inspect.cleandoc(function.__doc__ or "").partition("\nExamples\n")
        function.__doc__ = "\n".join([text.rstrip(), "", *lines, heading + rest])
        vars(function)["__signature__"] = inspect.Signature(own)
        return function

    return decorate


def for_each_channel(values: Sequence[_Value], channels: int, name: str) -> list[_Value]:
    """Return a value for each channel, from one for all or one for each."""
    if len(values) not in (1, channels):
        raise invalid(
            "It has {channels} channel(s), so {option} takes as many values, or one for all; "
            "not {given}. A decimal comma reads as two values.",
            channels=channels,
            option=list_options(name),
            given=len(values),
        )
    return list(values) * (channels // len(values))
