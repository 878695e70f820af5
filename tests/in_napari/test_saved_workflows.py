"""Workflows that users have saved from the Assistant. Later versions must go on running them."""

import numpy as np

import reference
from cle_fft import assistant
from command_line import PSF

# As napari-workflows saved it with version 0.1.0.
RELEASED = """\
!!python/object:napari_workflows._workflow.Workflow
_tasks:
  convolved: !!python/tuple
  - !!python/name:cle_fft.assistant.convolve ''
  - image
  - psf
  - false
  - false
  - false
  filtered: !!python/tuple
  - !!python/name:cle_fft.assistant.band_pass ''
  - sharpened
  - 3.0
  - 2.0
  - 0.0
  - false
  restored: !!python/tuple
  - !!python/name:cle_fft.assistant.richardson_lucy ''
  - image
  - psf
  - 7
  - 2.0
  - 0.0
  sharpened: !!python/tuple
  - !!python/name:cle_fft.assistant.richardson_lucy_gaussian ''
  - image
  - 3
  - 1.0
  - 0.0
  - 0.0
  - 0.0
  spectrum: !!python/tuple
  - !!python/name:cle_fft.assistant.power_spectrum ''
  - filtered
  - false
  - false
"""


def test_a_workflow_of_the_release_loads_and_its_arguments_keep_their_meaning(tmp_path, random):
    from napari_workflows._io_yaml_v1 import load_workflow

    (tmp_path / "workflow.yaml").write_text(RELEASED)
    workflow = load_workflow(str(tmp_path / "workflow.yaml"))
    image = random.poisson(90, (40, 50))
    workflow.set("image", image)
    workflow.set("psf", PSF)
    reference.assert_close(workflow.get("convolved"), reference.convolve(image, PSF))
    expected = reference.richardson_lucy(image, PSF, 7, True, 0.002)
    reference.assert_close(workflow.get("restored"), expected)
    sharpened = assistant.richardson_lucy_gaussian(image, num_iterations=3, sigma_xy=1)
    filtered = assistant.band_pass(sharpened, shortest_period=3, steepness=2)
    assert np.array_equal(workflow.get("spectrum"), assistant.power_spectrum(filtered))
