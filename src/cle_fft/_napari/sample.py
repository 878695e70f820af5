"""The sample data."""

import dataclasses

from cle_fft import psf
from cle_fft._io.stack import Channel, Stack
from cle_fft._napari.layers import LayerData, layer_of, psf_layer
from cle_fft._simulation import DEMO_OPTICS, DEMO_PSF_SHAPE, simulate


def blurred_stack() -> list[LayerData]:
    point = psf.widefield(**DEMO_OPTICS, shape=DEMO_PSF_SHAPE)
    stack = Stack(
        simulate((32, 160, 160), point).image,
        "ZYX",
        voxel_size_um=DEMO_OPTICS["voxel_size_um"],
        channels=(Channel(wavelength_nm=DEMO_OPTICS["wavelength_nm"], mode="WideField"),),
        na=DEMO_OPTICS["na"],
        immersion_index=DEMO_OPTICS["immersion_index"],
        name="cells",
    )
    data, attributes, kind = psf_layer(dataclasses.replace(stack, data=point, name="PSF"))
    # The first layer sets the view.
    return [layer_of(stack, colormap="magma"), (data, attributes | {"visible": False}, kind)]
