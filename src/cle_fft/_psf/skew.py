"""The PSFs of a skewed stack, whose stage moves at an angle to the focal plane.

A step of d at an angle a moves the specimen by d sin a along the detection axis, and by d cos a
along y. So the blur is still a convolution, with a PSF whose planes are shifted likewise.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
import scipy

from cle_fft._blur.lean import measured_lean
from cle_fft._model.stack import Channel, Stack
from cle_fft._psf.choice import PsfSource, kernels_for
from cle_fft._psf.measured import trimmed
from cle_fft._psf.supplied import Kernel, SuppliedKernel
from cle_fft._psf.widths import brightest
from cle_fft.notes import Note, collecting, invalid, tell

# So many rows of the upright PSF make a pixel.
_FINE = 5
# Than a model's default shape, whose missing rings would end the run on a bright image too soon.
_WIDER = 2
# A measured lean may differ by this share of the stage's, or by so many pixels in a plane.
_LEAN_SHARE, _LEAN_PIXELS = 0.35, 0.2


def lean_of(stack: Stack) -> float:
    """Return the pixels by which a point of the specimen moves along y from plane to plane."""
    if not stack.skew_degrees:
        return 0.0
    along_y = stack.steps["Z"] * math.cos(math.radians(stack.skew_degrees)) / stack.steps["Y"]
    return -math.copysign(along_y, stack.skew_degrees)


def upright_sizes(stack: Stack) -> tuple[float | None, ...]:
    """Return its voxel size, with the distance between its planes along the detection axis."""
    if not stack.skew_degrees:
        return stack.voxel_size_um
    step = stack.steps["Z"] * math.sin(math.radians(abs(stack.skew_degrees)))
    return float(f"{step:.6g}"), *stack.voxel_size_um[1:]


def unskewed(stack: Stack, psf: np.ndarray) -> tuple[Stack, np.ndarray]:
    """Return the voxel size and the PSF in which its widths and its sampling can be read."""
    like = dataclasses.replace(stack, voxel_size_um=upright_sizes(stack), skew_degrees=None)
    return like, _unsheared(psf, lean_of(stack))


def sheared_kernels(
    stack: Stack, source: PsfSource, others: Sequence[Channel] = ()
) -> list[Kernel]:
    """As `kernels_for`. The stack has its voxel size, and supplied PSFs are `upright`."""
    microscope = dataclasses.replace(source.microscope, voxel_size=None)
    source, lean = dataclasses.replace(source, microscope=microscope), lean_of(stack)
    depth, height, width = stack.data.shape[-3:]

    def on_rows(count: int, shape: Sequence[int] | None = None) -> list[Kernel]:
        # Only its shape is asked for, which bounds that of the PSF.
        field = (*stack.data.shape[:-2], math.ceil(height + depth * abs(lean)), width)
        z, y, x = upright_sizes(stack)
        like = dataclasses.replace(
            stack,
            data=np.broadcast_to(np.float32(0), field),
            voxel_size_um=(z, y and y / count, x),
            skew_degrees=None,
        )
        return kernels_for(like, source, others, shape)[1]

    # What is said and recorded of a PSF refers to the camera's pixels.
    kernels = on_rows(1)
    if kernels[0].values.ndim < 3:
        return kernels
    planes, rows, columns = np.max([kernel.values.shape for kernel in kernels], axis=0).tolist()
    with collecting():
        finer = on_rows(_FINE, (planes, _WIDER * rows * _FINE | 1, _WIDER * columns | 1))
    for number, (kernel, fine) in enumerate(zip(kernels, finer, strict=True)):
        if not kernel.is_copy:
            values = _sheared(fine.values, lean, height)
            how = {"degrees": stack.skew_degrees, "lean": round(lean, 6), "shape": values.shape}
            origin = f"{kernel.origin}, sheared for a skew of {stack.skew_degrees:g} degrees"
            kernels[number] = Kernel(values, kernel.description | {"sheared": how}, origin)
    return kernels


def upright(
    psf: SuppliedKernel, image: Stack, skew: float | None, prepares: bool
) -> SuppliedKernel:
    """Return a supplied PSF as a scan along the detection axis would give it.

    It was scanned at the angle `skew`, or else at its own. If it has none, it is upright or scanned
    like the image, as its lean shows. Voxel sizes that it lacks are the image's.
    """
    own = psf.given
    skew = own.skew_degrees if skew is None else skew
    if own.data.ndim != 3 or not (skew or image.skew_degrees):
        return psf
    if psf.is_varying:
        raise invalid("A skewed stack's depth varies within each plane. Give a single {psf}.")
    if skew is None:
        skew = _skew_by_lean(own, image, psf.name)
    sizes = image.voxel_size_um if skew and image.skew_degrees else upright_sizes(image)
    own = _with_sizes(own, sizes, skew)
    if not {"Z", "Y"} <= own.steps.keys():
        raise invalid("{name} is skewed, and has no voxel size. Give {voxel_size}.", name=psf.name)
    return _upright(psf, lean_of(own), upright_sizes(own), prepares)


@functools.lru_cache(8)
def _upright(
    psf: SuppliedKernel, lean: float, sizes: tuple[float | None, ...], prepares: bool
) -> SuppliedKernel:
    """A bead is prepared only now, since that interpolates along z."""
    stack = dataclasses.replace(psf.given, voxel_size_um=sizes, skew_degrees=None)
    return SuppliedKernel(_unsheared(psf.given.data, lean), stack, psf.path, "psf", prepares)


def _skew_by_lean(psf: Stack, image: Stack, name: str) -> float:
    assert image.skew_degrees
    found = measured_lean(psf.data)
    skewed = lean_of(_with_sizes(psf, image.voxel_size_um, image.skew_degrees))
    if min(abs(found), abs(found - skewed)) > max(_LEAN_SHARE * abs(skewed), _LEAN_PIXELS):
        raise invalid(
            "{name} leans by {found:.1f} pixels in each plane. An upright PSF has 0, and one that "
            "is scanned like the image {skewed:.1f}. Check the sign of {skew} and the voxel sizes, "
            "or give its own angle as {psf_skew}.",
            name=name,
            found=found,
            skewed=skewed,
        )
    if abs(found - skewed) < abs(found):
        text = "{name} leans as the image does, so it is taken as skewed alike. {psf_skew} sets it."
        tell(Note("psf_assumed", text, name=name))
        return image.skew_degrees
    step = psf.steps.get("Z") or upright_sizes(image)[0]
    text = "{name} is taken as upright, with planes {step:.4g} um apart. {psf_skew} sets its angle."
    tell(Note("psf_assumed", text, name=name, step=step))
    return 0.0


def _with_sizes(psf: Stack, sizes: Sequence[float | None], skew: float) -> Stack:
    pairs = zip(psf.voxel_size_um or (None,) * 3, (None, *sizes)[-3:], strict=True)
    known = tuple(own or size for own, size in pairs)
    return dataclasses.replace(psf, voxel_size_um=known, skew_degrees=skew)


def _sheared(fine: np.ndarray, lean: float, height: int) -> np.ndarray:
    """Sum the fine rows that each pixel of each plane covers."""
    depth, rows, _ = fine.shape
    reach = min(math.ceil(rows / _FINE / 2 + depth // 2 * abs(lean)), height - 1)
    sums, planes = np.pad(fine, [(0, 0), (1, 0), (0, 0)]).cumsum(axis=1, dtype=float), []
    for n, plane in enumerate(sums, -(depth // 2)):
        edges = rows // 2 + 0.5 + _FINE * (np.arange(-reach - 0.5, reach + 1) - n * lean)
        spline = scipy.interpolate.CubicSpline(np.arange(rows + 1), plane)
        planes.append(np.diff(spline(edges.clip(0, rows)), axis=0))
    return trimmed(np.clip(planes, 0, None)).astype(np.float32)


def _unsheared(values: np.ndarray, lean: float) -> np.ndarray:
    """The brightest plane stays where it is."""
    if not lean or values.ndim < 3:
        return values
    middle = brightest(scipy.ndimage.uniform_filter(values, (1, 3, 3)))[0]
    dark = float(np.median(values))
    planes = [
        scipy.ndimage.shift(plane, ((middle - n) * lean, 0), None, 5, "grid-constant", dark)
        for n, plane in enumerate(values)
    ]
    # The spline rings below the darkest value.
    return np.maximum(planes, values.min())
