"""A pytest plugin that points scikit-image's own tests at cle-fft; test_skimage_suite.py loads it.

Nothing is downloaded: a seeded texture stands in for the two pictures that its wheel lacks.
"""

import sys
import warnings

import numpy as np
import pytest
import skimage.data._fetchers
from scipy import ndimage

from cle_fft import filters, registration

skimage.data._fetchers._image_fetcher = None


def masked_shift(*images, **masks):
    return registration.phase_cross_correlation(*images, **masks)[0]


def texture(shape):
    noise = ndimage.uniform_filter(np.random.default_rng(0).random(shape), 2)
    return lambda: (255 * noise).astype(np.uint8)


REPLACEMENTS = {
    "butterworth": filters.butterworth,
    "match_template": registration.match_template,
    "phase_cross_correlation": registration.phase_cross_correlation,
    "masked_register_translation": masked_shift,
    "eagle": texture((1300, 1700)),
    "brain": texture((10, 256, 256)),
}


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    scope = vars(pyfuncitem.module)
    scope.update({name: ours for name, ours in REPLACEMENTS.items() if name in scope})
    # A wrapper around our functions would spoil the test of where their warnings point.
    modules = set()
    sys.setprofile(lambda frame, *_: modules.add(frame.f_globals.get("__name__", "")))
    try:
        warnings.filterwarnings("ignore", ".*SciPy does double precision on the host")
        result = yield
    finally:
        sys.setprofile(None)
    is_reached = any(name.startswith("cle_fft.") for name in modules)
    pyfuncitem.config.reached = getattr(pyfuncitem.config, "reached", 0) + is_reached
    return result


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write_line(f"{getattr(config, 'reached', 0)} passing tests reached cle-fft")
