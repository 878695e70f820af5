"""Readers and writers of image files. `cle_fft.io` is their public face."""
