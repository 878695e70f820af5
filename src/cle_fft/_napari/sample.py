"""The sample data."""

from cle_fft._napari.layers import LayerData, layer_of, psf_layer
from cle_fft.simulation import blurred_cells


def blurred_stack() -> list[LayerData]:
    stack, psf, _ = blurred_cells((32, 160, 160))
    data, attributes, kind = psf_layer(psf)
    # The first layer sets the view.
    return [layer_of(stack, colormap="magma"), (data, attributes | {"visible": False}, kind)]
