"""An old name."""

from cle_fft._methods.richardson_lucy import checked_regularization as checked_regularization
