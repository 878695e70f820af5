"""The former home of `matched`."""

from cle_fft._psf.supplied import matched as matched
