"""Deconvolution plans from the plan cache."""

from collections.abc import Callable
from typing import TypeVar

from cle_fft._checks import non_negative
from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray
from cle_fft._engines import select_engine
from cle_fft._engines.cache import with_plan
from cle_fft._richardson_lucy.plan import RichardsonLucy

ResultT = TypeVar("ResultT")


def with_cached_plan(
    device: Device,
    psf: AnyArray,
    shape: tuple[int, ...],
    use: Callable[[RichardsonLucy], ResultT],
    *,
    accelerate: bool,
    regularization: float,
    background: float = 0.0,
) -> ResultT:
    """Call `use` with sole access to a plan that holds `psf`."""
    weight = non_negative(regularization, "regularization")
    offset = non_negative(background, "background")
    key = (RichardsonLucy, select_engine(device).name, shape, psf.shape, bool(accelerate))

    def build() -> RichardsonLucy:
        return RichardsonLucy(
            psf, shape, accelerate=accelerate, regularization=weight, background=offset
        )

    def load_and_use(plan: RichardsonLucy, is_new: bool) -> ResultT:
        if not is_new:
            plan.replace_psf(psf)
        return use(plan)

    return with_plan(device, (*key, weight, offset), build, load_and_use)
