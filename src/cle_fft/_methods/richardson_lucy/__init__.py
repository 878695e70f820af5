"""Non-circulant Richardson-Lucy deconvolution. formulas.cl is the method itself."""

from cle_fft._methods.richardson_lucy.method import RichardsonLucyMethod, fixed_count
from cle_fft._methods.richardson_lucy.plan import Iterate, RichardsonLucy
from cle_fft._methods.richardson_lucy.solver import Settings, checked_regularization

__all__ = [
    "Iterate",
    "RichardsonLucy",
    "RichardsonLucyMethod",
    "Settings",
    "checked_regularization",
    "fixed_count",
]
