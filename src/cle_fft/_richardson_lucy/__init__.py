"""The old names of `_methods.richardson_lucy`."""

from typing import Any

from cle_fft._methods.richardson_lucy import Iterate, RichardsonLucy, Settings, fixed_count

__all__ = ["Iterate", "RichardsonLucy", "with_cached_plan"]


def with_cached_plan(
    _device: Any, psf: Any, _shape: Any, use: Any, *, accelerate: bool, regularization: float
) -> Any:
    return use(
        lambda image, count, destination: fixed_count(
            image, psf, Settings(count, regularization), destination, accelerate=accelerate
        )
    )
