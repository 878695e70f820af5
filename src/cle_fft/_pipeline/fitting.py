"""`restore` with a PSF from a model, whose pupil it fits to the specimen."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, cast

from cle_fft._camera import model
from cle_fft._methods.adaptive.method import AdaptiveMethod
from cle_fft._methods.interface import Survey
from cle_fft._model.records import ChannelRecord, PsfRecord
from cle_fft._model.tile import Tile
from cle_fft._psf.choice import aberrated, arguments_in
from cle_fft._psf.patterns import strehl_ratio
from cle_fft._psf.specimen import Crop, crops_in, fitted_aberrations
from cle_fft._psf.supplied import Kernel
from cle_fft._psf.zernike import aberrations_in_words
from cle_fft.notes import Note, tell


@dataclass(frozen=True, eq=False, kw_only=True)
class FittingMethod(AdaptiveMethod):
    """All tiles and frames of a channel share one pupil."""

    # Of the PSF that it starts with.
    description: PsfRecord
    # Where they are known already: from beads, or from other images through the same lens.
    aberrations: Mapping[str, float] | None = None

    def crops(self, survey: Survey[Self], camera: model.Camera) -> list[Crop]:
        if camera.noise in ("deconvolved", "unknown"):
            return []
        return [crop for crops in survey.scan(_Cropper(camera)) for crop in crops]

    def fit(self, crops: list[Crop]) -> dict[str, float]:
        return fitted_aberrations(crops, arguments_in(self.description))

    def choose_shared(self, survey: Survey[Self]) -> ChannelRecord:
        shared, sizes = super().choose_shared(survey), self.aberrations
        if sizes is None:
            sizes = self.fit(self.crops(survey, model.Camera.of(shared)))
        words, arguments = aberrations_in_words(sizes), arguments_in(self.description)
        strehl = round(strehl_ratio(**arguments | {"aberrations": sizes}), 3) if sizes else 1.0
        if sizes and "aberrations" not in self.description:
            text = "The specimen shows {words}, so the PSF is given that. Strehl ratio {ratio:.2f}."
            tell(Note("psf_fitted", text, words=words, ratio=strehl))
        return shared | {"aberrations": dict(sizes), "pupil": words, "strehl_ratio": strehl}

    def with_shared(self, shared: ChannelRecord) -> Self:
        method, sizes = super().with_shared(shared), shared.get("aberrations")
        if not sizes or "aberrations" in self.description:
            return method
        fitted = AdaptiveMethod.of(aberrated(self.description, sizes), *self.settings)
        psf: dict[str, Any] = {name: vars(fitted)[name] for name in ("kernel", "halo", "varying")}
        return dataclasses.replace(method, **psf)


def with_pupil(method: AdaptiveMethod, kernel: Kernel, *, may_fit: bool) -> AdaptiveMethod:
    """Return the method for a PSF from the optics. A calibration's pupil is not fitted again."""
    description, known = kernel.description, cast(Any, kernel.description.get("aberrations"))
    method = dataclasses.replace(method, known=(kernel.camera,) if kernel.camera else ())
    # A skewed specimen is lopsided by its geometry.
    if "sheared" in description or (known is None and not may_fit):
        return method
    sizes = None if known is None else dict(known)
    return FittingMethod(**vars(method), description=description, aberrations=sizes)


def lens_of(description: Mapping[str, Any]) -> str:
    """Return what is equal for images through one lens, whatever their size and sampling."""
    own = ("model", "na", "immersion_index", "wavelength_nm", "excitation_nm", "sample_index")
    axes = len(description["voxel_size_um"])
    return json.dumps([*map(description.get, own), description.get("z_direction"), axes])


@dataclass(frozen=True)
class _Cropper:
    """It travels to dask's workers."""

    camera: model.Camera

    def __call__(self, method: FittingMethod, tile: Tile) -> list[Crop]:
        middle = (tile.frame_shape[0] - 1) / 2 if method.varying else None
        return crops_in(tile, self.camera, method.kernel, arguments_in(method.description), middle)
