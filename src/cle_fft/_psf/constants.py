"""The fitted constants of the pupil's fit to a specimen; see skewness.py and specimen.py.

They are fitted to benchmarks/simulator. `python -m benchmarks.pupils` checks them on other scenes.
"""

# The criterion; see skewness.py.

# Of the objective's highest frequency. What is coarser is mostly haze, and the specimen's shape.
HIGH_PASS = 0.25
# The spectrum is divided by this power of itself: one would lift the noise, none the large shapes.
WHITENING = 0.5
# Of the nominal transfer. Where aberrations leave less, its phase has little say.
FAINT_TRANSFER = 0.1
# A structure counts by its energy to this power less, so that no single one decides.
LEVELLING, ENERGY_FLOOR = 0.6, 0.3
# In voxels along z, y and x. A structure that a crop cuts is lopsided, so it counts less.
FADED, DISTRUSTED = (2, 4, 4), (6, 6, 6)

# What is kept; see specimen.py.

# In radians. A specimen's own shapes can feign so much, however large it is.
LEAST_ERROR = 0.06
# In errors: one mode has to be so large, and any other is then kept from so much on.
CERTAIN, LIKELY = 3.3, 2.0
# Trefoil and secondary modes are rare in lenses, so they need so many times more.
RARE_MODE = 1.5
