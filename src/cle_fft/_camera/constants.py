"""The fitted constants of the camera's estimate.

They are fitted to simulated cameras and to real files. `python -m benchmarks.constants` checks
those that matter, and tests/camera holds the estimates to their bounds.
"""

# Raw or processed; see spectra.py.

# Of the third shell's power over the first's. Raw data stays below it, unless it is very bright.
RISING, LEVELLING, STEEP = 1.4, 1.3, 3
# As `Filter.fall`. Raw data has up to 1.3, and linear interpolation 2.7.
FILTERED = 2.0
# Of the third shell's power in the calmest blocks, and of the witness's, over the first's.
TILTED, LOUD = 1.9, 8
# Of the first in the most tilted blocks over the calmest: up to 5.8 after a filter.
UNEVEN = 6.3
# Of the same over what noise alone gives: up to 1.3 in an interpolated plane.
OVER_CHANCE = 1.6
# Of the noise's power at the highest frequencies over that at low ones. It is 1 in raw data, and
# 0.4 after linear interpolation by any fraction of a voxel.
WHITE = 0.65

# The noise's line; see line.py and noise.py.

# The specimen's leak into a block's noise is known only to within so many times itself.
LEAK_ERROR = 5
# In deviations. Beyond it a block holds a bad pixel, or the specimen leaks into its noise.
OUTLYING = 4
# No real camera follows the line, or Poisson's skew, more closely.
SLOPE_ERROR, VARIANCE_ERROR, SKEW_ERROR = 0.015, 0.005, 0.1
# After a filter, which may not be linear.
FILTERED_ERROR = 0.08

# Background and gain; see levels.py.

# The odds, before the noise is known: that there is no offset, and that the field has an empty
# place, each over those of all levels between. An empty place is likelier up to this share.
NO_OFFSET_ODDS, EMPTY_PLACE_ODDS, LARGE_PLACE = 0.3, 3.0, 0.3
# In counts: the offset that most scientific cameras are set to, and how closely they keep to it.
USUAL_OFFSET, OFFSET_SCATTER = 100.0, 3.0
# In errors. Up to the first the usual offset stands, and from the second on the estimate.
AGREES, CONTRADICTS = 3.3, 4.8
# Of the light. An offset below zero is rare, so it has to matter.
NEGLIGIBLE_OFFSET = 0.02
# A slope with a smaller error than this is a better gain than any likely read noise gives.
PRECISE_SLOPE = 0.03
# A gain that is off by this factor raises a result's error by about 2%.
HARMLESS_GAIN_ERROR = 1.25
# An image may miss a shared camera's line by so many errors, and by this share: its specimen leaks.
# A bright specimen tilts an image's own line more than it moves it.
SHARED_ERRORS, SHARED_SLACK, SHARED_SLOPE_SLACK = 3.5, 0.05, 0.12

# A black level; see clipping.py.

# Of a voxel's surroundings that are lit, and the share of such voxels that are not the brightest.
OUTERMOST, USUAL_SHARE = 0.6, 0.95
# Their light-weighted mean is up to 1.7 photons where nothing is cut off. The same in the steps
# between values, which are photons in a counter.
MANY_PHOTONS, MANY_STEPS = 1.9, 3
# A blurred edge has fallen by about its slope times sigma, which the steeper rows show.
STEEPER_ROWS, DEPTH_PER_FALL = 0.75, 0.75

# Bad voxels; see spikes.py, saturation.py and wedges.py.

# In deviations: so many that noise marks no voxel of a stack; and in most planes, of a fixed pixel.
SPIKE, SPIKE_IN_A_PLANE = 7, 2
# Voxels on one level near the top: so many are no chance, if they are so many times their usual.
MIN_AT_FULL_SCALE, MIN_ELSEWHERE, SATURATED_PILE = 2, 8, 4
# Beyond a wedge's edge the light is level, to this share; within this ratio it is still rising.
WEDGE_LEVEL, WEDGE_RISE = 0.4, 0.8

# Flicker and jitter; see planes.py.

# In planes. Through a narrower PSF, the specimen itself changes abruptly.
MIN_AXIAL_SIGMA = 0.55
# Of brightness, and of place in pixels: the deviations that matter, and those that are credible.
MIN_UNSTEADY, MAX_UNSTEADY = (0.002, 0.04, 0.04), (0.15, 2.0, 2.0)
# Of the variance that all parts share, over that which their differences would give by chance.
SURELY_SHARED = 10
# The specimen changes over these multiples of the PSF's sigma. Allowing it to be smoother would
# take some of its changes for the microscope's. But haze does make a plane's brightness so.
SPECIMEN_WIDTHS: tuple[float, ...] = (0.8, 1.2)
HAZY_WIDTHS = (2, 4, 8)
