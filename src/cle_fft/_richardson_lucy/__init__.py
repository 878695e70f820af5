"""Non-circulant Richardson-Lucy deconvolution."""

from cle_fft._richardson_lucy.cached import with_cached_plan
from cle_fft._richardson_lucy.plan import Iterate, RichardsonLucy

__all__ = ["Iterate", "RichardsonLucy", "with_cached_plan"]
