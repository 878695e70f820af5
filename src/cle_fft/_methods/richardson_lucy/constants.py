"""The fitted constants of Richardson-Lucy's stopping rule; see stopping.py.

They are fitted to simulations. `python -m benchmarks.constants` checks them on others.
"""

# An iteration has to lower the held-out error by this share, times a power of the PSF's haze: the
# hazier it is, the sooner the image is at its best before that error is.
FLAT_GAIN, HAZE_EXPONENT, MAX_HAZE = 4.8e-5, 1.6, 20.0
# And by this over the square of the PSF's voxels, since a narrow one hardly reaches those held out.
NARROW_GAIN, MIN_PSF_VOXELS = 53.0, 8.0
# Momentum needs a few iterations to start.
MIN_ITERATIONS = 4
# A band has at least this many voxels and heights of the PSF. Fewer bands would save little.
BAND_VOXELS, BAND_HEIGHTS, MIN_BANDS = 1 << 19, 2, 4
# See matching.py. Channels show one specimen if they correlate so well. Totals within this share
# are the same, and to that end a count is cut to this share at most.
ALIKE, SAME_TOTAL, SHORTEST_SHARE = 0.8, 0.005, 0.4
