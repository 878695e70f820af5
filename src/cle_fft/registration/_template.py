from typing import Any

import numpy as np

from cle_fft._device import views
from cle_fft._device.context import current_device
from cle_fft._device.inputs import ArrayInput, as_array
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._operators import matching
from cle_fft._operators.fourier import floating_type, on_the_host
from cle_fft._operators.results import returned_like


@takes_cle_arrays
def match_template(
    image: ArrayInput,
    template: ArrayInput,
    pad_input: bool = False,
    mode: str = "constant",
    constant_values: Any = 0,
) -> Any:
    """Find where a template matches an image, as ``skimage.feature.match_template`` does.

    It computes in single precision, in a way that an offset does not harm.

    Parameters
    ----------
    image : array
        2 or 3 dimensions, real and finite.
    template : array
        What to look for, no larger than `image`. With fewer dimensions, it is sought in each plane.
    pad_input : bool
        Pad the image on the host, so that the result has its shape and marks the template's
        ``K // 2``. Otherwise it is ``N - K + 1`` long, and marks the template's first corner.
    mode, constant_values
        How to pad, as in ``numpy.pad``.

    Returns
    -------
    array
        Correlation coefficients from -1 to 1, and 0 where the image or template is flat. It is on
        the device if `image` is, and float32 for float16 and float32, and otherwise float64.

    Examples
    --------
    >>> from cle_fft.registration import match_template
    >>> match_template([[5, 5, 5, 9, 5]], [[0, 1, 0]]).round(3)
    array([[ 0. , -0.5,  1. ]])
    """
    device = current_device()
    source, pattern = as_array(device, image, "image"), as_array(device, template, "template")
    if source.ndim not in (2, 3):
        raise ValueError(f"image must have 2 or 3 dimensions, got shape {source.shape}.")
    if "c" in (source.dtype.kind, pattern.dtype.kind):
        raise TypeError("image and template must be real. Pass their abs() or .real.")
    matching.require_fitting_template(source, "image", pattern)
    values = source
    if pad_input:
        taps = np.array((1,) * (source.ndim - pattern.ndim) + pattern.shape)
        options: dict[str, Any] = {"constant_values": constant_values} if mode == "constant" else {}
        floats = on_the_host(source, device).astype(floating_type(source.dtype), copy=False)
        # A ramp depends on the margin, so that is as wide as scikit-image's.
        padded = np.pad(floats, np.transpose([taps, taps]), mode, **options)  # type: ignore[call-overload]
        values = views.box(padded, taps - taps // 2, source.shape + taps - 1)
    scores = matching.match(device, values, pattern, "image", mirrors=False)
    return returned_like(device, scores, source)
