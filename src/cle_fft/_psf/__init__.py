"""Models and measurements of point spread functions. `cle_fft.psf` is their public face."""
