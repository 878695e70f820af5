"""The adaptive method's fitted constants.

They are fitted to benchmarks/simulator, unless a comment says otherwise.
`python -m benchmarks.constants` moves those that matter, and checks that no neighbour does better.
"""

# The penalty; see evidence.py.

# Factors on the evidence's w1 and w2, which err low since the estimate's noise counts as detail.
CAUTION = (2.2, 2.8)
# Larger weights slow the iteration down. A plane has fewer neighbours to average, and needs them.
MAX_WEIGHT_IN_A_STACK, MAX_WEIGHT_IN_A_PLANE = 3.0, 10.0
# At so many photons those limits are doubled, as the noise takes more voxels to average.
DIM_PHOTONS = 2.0
# A PSF with a larger sigma, in pixels, lets noise grow into beads that are too coarse for G to see.
# Where most noise is the camera's own, the run then stops sooner and w1 has a floor. These three
# are fitted to a real stack of lines.
FINE_SAMPLING_SIGMA, SHORTFALL_EXPONENT, MIN_WEIGHT = 2.5, 7, 0.6
# That of G, in voxels², and over the PSF's.
MIN_VARIANCE, VARIANCE_SHARE = 0.33, 0.04

# What lies outside the field; see margins.py.

# Over the sigma of the PSF's core. With half as many planes, a real nucleus gets ripples along z.
PLANES_PER_SIGMA, PENALISED_PER_SIGMA = 8, 6
# Of the largest H'M. Where there is no penalty, it keeps the voxels about as slow as one would.
OUTER_STIFFNESS = 1.0
# Of a tile in y and x, over the radius that holds a PSF's bright part. At 1, a real nucleus
# has a seam.
HALO_PER_REACH = 1.8

# The iteration; see solver.py.

# The weights change fast at first, and choosing them anew costs several passes.
FIRST_REWEIGHINGS, REWEIGH_EVERY = (2, 3, 5, 8), 16
# Below one, so that oscillations die down.
MAX_MOMENTUM = 0.98
# Each step is taken so much further, as in Kim and Fessler's optimised gradient method (2016).
# It saves a fifth of the iterations. At 1, the coarsest errors would never die down.
OVERSHOOT = 0.7
# Of H'M. The bound for an even specimen is 4, but a bright point is stiff at all frequencies.
# A plane gets none: its change would swing, and tiles would stop at unlike counts.
MAX_FREE_STIFFNESS = 3.5
# None is free before this, so that a grossly wrong PSF shows before it has done harm.
FIRST_LONG_STEP = 16
# Of the largest H'M. It damps the penalty's step where a voxel is barely seen.
DRAG = 0.2
# Of the mean, where the dark is cut off: nothing would pull a bright start down there.
DARK_START = 0.01

# When to stop; see frame.py.

# It stops when an iteration changes x by less than this share. The more photons, the finer the
# detail that they determine, and the slower it emerges.
TOLERANCE_AT_100_PHOTONS, TOLERANCE_EXPONENT = 3.4e-3, -0.2
# Longer steps make larger changes. It grows by this share for each unit of free stiffness.
TOLERANCE_PER_FREE_STIFFNESS = 0.075
# By this count the tolerance has doubled, and it then rises steeply: the rest gains little.
LATE_ITERATION = 210
# Of the largest H'M. Voxels that are seen less never settle, so their change has no say.
MIN_SEEN = 0.1

# The model's error; see misfit.py.

# Of the smoothing that parts the two bands, over the sigma of the PSF's core.
REACH_PER_SIGMA = 5.5
# A band has levelled off if its power falls more slowly than this power of the count. The later
# the fine band does, the less is wrong with the model, so its slope goes as one over the root.
HAZY_SLOPE, COMPACT_SLOPE, FINE_SLOPE_AT_12 = 1.0, 1.2, 1.5
# The fall is measured from this share of the count on.
FALL_SINCE = 0.6
# Of the noise's power: so much may be chance, or an error in the gain.
COARSE_DOUBT, FINE_DOUBT = 3.0, 1.2
# Early on, an error in a dim image's background leaves so much too. Then by count.
DIM_DOUBT = 15
COMPACT_DOUBTS = ((40, 44, 60), (DIM_DOUBT, 4, 2))
# Through a hazy PSF the residual starts to fall late. No compact one fails before the last count,
# unless it fails grossly.
EARLIEST_ABSORBED, EARLIEST_HAZY, EARLIEST_COMPACT = 20, 40, 24
# Without a limit, the stray light would go on to cancel ever more invented light.
MAX_ABSORPTIONS = 8
# The shares of the coarse band's first power that a compact PSF may leave, from which on it has
# failed grossly; and how much of the run's change of the image is then undone.
DISTRUST = ((0.06, 0.15), (0, 0.75))
# Of the residual's local power, over the noise's. Less is not added back to the result.
SIGNIFICANT_RESIDUAL = 3
# The model's error is alike in neighbours, so it weighs more than noise of its power would.
DISPERSION_EXPONENT = 1.5

# Images that it cannot help; see sharpness.py and method.py.

# Of the image's variance at the PSF's scale. Denoised stacks leave up to 0.005, and deconvolved
# ones from 0.011 on. A hazy PSF that is not the true one leaves more, and so does its inverse.
UNEXPLAINED, UNEXPLAINED_PER_HAZE = 0.008, 0.001
# So many times that much, for an image that may be raw.
SURELY_DECONVOLVED = 4
# Of a point's light in the next pixel. A Gaussian has this at a full width of 1.1 pixels.
MIN_NEIGHBOUR_SHARE = 0.1
# Of all its light in its own voxel. With less, removing the haze is still a gain.
LITTLE_HAZE = 0.1
# So few planes cannot tell their own light from that beyond them, so all is taken as their own.
THIN_PLANES = 5
