"""FFT convolution and deconvolution for pyclesperanto and its prototype, on their OpenCL queue.

Importing this package gives either of them `convolve_fft`, `forward_fft`, `inverse_fft`,
`deconvolve_richardson_lucy`, `bandpass_fft`, `power_spectrum`, `match_template_fft` and
`align_fft`, whichever is imported first. It does not start OpenCL.
"""

import importlib
from typing import TYPE_CHECKING, Any

from cle_fft._cle.operations import (
    convolve_fft,
    deconvolve_richardson_lucy,
    forward_fft,
    inverse_fft,
)
from cle_fft._cle.toolbox import align_fft, bandpass_fft, match_template_fft, power_spectrum
from cle_fft._conv1d import conv1d
from cle_fft._convolution import Convolution
from cle_fft._engines.cache import cache_info, clear_cache, set_cache_limit
from cle_fft._methods.richardson_lucy.plan import RichardsonLucy
from cle_fft._version import __version__ as __version__

if TYPE_CHECKING:
    from cle_fft import (
        assistant,
        batch,
        device,
        fft,
        filters,
        grid,
        io,
        notes,
        options,
        pipeline,
        psf,
        registration,
        report,
        signal,
        simulation,
        tiled,
    )
    from cle_fft._pipeline.calls import deconvolve, restore
    from cle_fft._psf.calibrating import calibrate
    from cle_fft._psf.calibration import Calibration

# With this, the napari Assistant writes a function's whole path into the scripts it generates.
__common_alias__ = "cle_fft"

__all__ = [
    "Calibration",
    "Convolution",
    "RichardsonLucy",
    "align_fft",
    "assistant",
    "bandpass_fft",
    "batch",
    "cache_info",
    "calibrate",
    "clear_cache",
    "conv1d",
    "convolve_fft",
    "deconvolve",
    "deconvolve_richardson_lucy",
    "device",
    "fft",
    "filters",
    "forward_fft",
    "grid",
    "inverse_fft",
    "io",
    "match_template_fft",
    "notes",
    "options",
    "pipeline",
    "power_spectrum",
    "psf",
    "registration",
    "report",
    "restore",
    "set_cache_limit",
    "signal",
    "simulation",
    "tiled",
]
_MODULES = {
    "Calibration": "_psf.calibration",
    "calibrate": "_psf.calibrating",
    "deconvolve": "_pipeline.calls",
    "restore": "_pipeline.calls",
}


def __getattr__(name: str) -> Any:
    """Import the pipeline and the public modules on first use, since they bring in much."""
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
