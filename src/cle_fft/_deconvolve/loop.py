"""Old names."""

from cle_fft._deconvolve import Deconvolved as Deconvolved
from cle_fft._device.warn import warn
from cle_fft._methods.richardson_lucy import Settings as Settings
from cle_fft._methods.stopping import Count


def warn_of_cap(cap: int) -> None:
    warn(*Count(cap, "cap").warnings)
