"""Working on an image tile by tile. `cle_fft.tiled` is the public face of this."""
