"""Choosing the depths at which a stack needs PSFs of its own, and computing those."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cle_fft import _checks
from cle_fft._blur.varying import DepthVaryingPsf
from cle_fft._psf import arguments
from cle_fft._psf.patterns import MODELS, model_of
from cle_fft.notes import tell_of
from cle_fft.options import Auto, Microscope

_MAX_CHOSEN = 5
# Of aberration, root mean square: what is not worth a second PSF, and the step between two.
_NEGLIGIBLE_WAVES, _WAVES_PER_PSF = 0.07, 0.25


class Depths(NamedTuple):
    """The depth of a stack's middle, and the planes that get a PSF, with their own depths."""

    middle_um: float
    planes: tuple[float, ...]
    depths_um: tuple[float, ...]


def depths_in(num_planes: int, num_psfs: int | Auto, model: str, **optics: Any) -> Depths:
    """`optics` are a model's arguments. Without `depth_um` the stack starts at the coverslip."""
    middle = optics.pop("depth_um", None)
    travel = (num_planes - 1) * arguments.voxel_size(optics["voxel_size_um"], ndim=3)[0]
    # Refraction moves the focus by another distance than the stage moves.
    there = model_of(model, **optics, depth_um=max(middle or 0, travel / 2)).optics
    thickness = travel * there.depth / (there.depth - there.focus) if there.depth > 1 else travel
    middle = round(thickness / 2, 2) if middle is None else middle
    nearest, farthest = max(middle - thickness / 2, 0), middle + thickness / 2
    if num_psfs == "auto":
        waves = (farthest - nearest) * there.waves_per_depth
        steps = math.ceil(waves / _WAVES_PER_PSF) if waves > _NEGLIGIBLE_WAVES else 0
        num_psfs = min(1 + steps, _MAX_CHOSEN)
    if num_psfs == 1 or not thickness or there.sample_index == there.immersion_index:
        return Depths(middle, ((num_planes - 1) / 2,), (middle,))
    # The PSF changes fastest near the coverslip.
    depths = np.linspace(nearest ** (2 / 3), farthest ** (2 / 3), num_psfs) ** 1.5
    is_away = optics.get("z_direction") == "away"
    depths = depths if is_away else depths[::-1]
    planes = (0.5 + (depths - middle) / (thickness if is_away else -thickness)) * (num_planes - 1)
    return Depths(middle, *(tuple((one.round(2) + 0).tolist()) for one in (planes, depths)))


def depth_varying(
    model: Callable[..., np.ndarray],
    *,
    image_shape: Sequence[int],
    sample_index: float,
    num_psfs: int | None = None,
    **optics: Any,
) -> DepthVaryingPsf:
    """Compute a PSF that varies with depth, for a sample whose index is not the immersion's.

    Parameters
    ----------
    model : function
        `widefield`, `confocal`, `spinning_disk`, `two_photon` or `light_sheet`.
    image_shape : (z, y, x)
        That of the stack.
    num_psfs : int, optional
        By default up to five, by how much the aberration changes. Each costs time and memory.
    sample_index, **optics
        The model's arguments. `depth_um` is that of the stack's middle; by default the stack starts
        at the coverslip. `z_direction` tells at which end that is.

    Examples
    --------
    >>> from cle_fft import psf
    >>> psf.depth_varying(
    ...     psf.confocal, image_shape=(41, 16, 16), na=1.4, wavelength_nm=520, num_psfs=2,
    ...     immersion_index=1.515, sample_index=1.333, voxel_size_um=(0.15, 0.06, 0.06),
    ... ).planes
    (0.0, 40.0)
    """
    name = getattr(model, "__name__", "")
    if name not in MODELS:
        raise TypeError(f"model must be one of the functions {', '.join(MODELS)}, got {model!r}.")
    lengths = np.array(_checks.integers(image_shape, "image_shape")[-3:])
    if len(lengths) < 3 or lengths[0] < 2 or lengths.min() < 1:
        raise ValueError(f"image_shape must be that of a stack, (z, y, x), got {image_shape!r}.")
    count = Microscope.checked("num_psfs", num_psfs)
    shape, optics["sample_index"] = optics.pop("shape", None), sample_index
    depths = depths_in(int(lengths[0]), count, name, **optics)
    optics.pop("depth_um", None)
    middle = model_of(name, **optics, depth_um=depths.middle_um)
    if middle.warning:
        tell_of("psf_undersampled", middle.warning)
    shape = np.minimum(middle.default_shape, 2 * lengths - 1).tolist() if shape is None else shape
    psfs = [model_of(name, **optics, depth_um=depth).render(shape) for depth in depths.depths_um]
    return DepthVaryingPsf(psfs, depths.planes)
