"""scikit-image's phase correlation and template matching, on the device."""

from cle_fft.registration._phase import phase_cross_correlation
from cle_fft.registration._template import match_template

__all__ = ["match_template", "phase_cross_correlation"]
