"""scikit-image's Butterworth filter, on the device."""

from cle_fft.filters._butterworth import butterworth

__all__ = ["butterworth"]
