"""Clicks through the Assistant in a process of its own, since its threads outlive a viewer.

`build` makes a workflow and exports it, and `reload` opens that. Both save the layers by name.
"""

import sys
import warnings


def choose(assistant, viewer, source, category, operation):
    from napari_assistant._categories import CATEGORIES

    viewer.layers.selection.active = source
    gui = assistant._activate(CATEGORIES[category])
    gui.op_name.value = operation
    return gui


def build(assistant, viewer):
    image, psf = viewer.layers
    first_runs = {}
    for operation in ("Restore", "Richardson-Lucy deconvolution"):
        with warnings.catch_warnings(record=True) as caught:
            gui = choose(assistant, viewer, image, "Combine", f"{operation} (cle-fft)")
        assert any("its own" in str(one.message) for one in caught)
        first_runs[f"First run of {operation}"] = viewer.layers[-1].data
        gui.input1.value = psf
    gui.x.value, gui.y.value = 7, 2
    restored = viewer.layers[-1]
    choose(assistant, viewer, image, "Combine", "Match template (cle-fft)").input1.value = psf
    choose(
        assistant, viewer, viewer.layers[-1], "Combine", "Align (cle-fft)"
    ).input1.value = restored
    for operation in (
        "Richardson-Lucy deconvolution, Gaussian PSF",
        "Band-pass filter, Gaussian",
        "Power spectrum",
    ):
        choose(assistant, viewer, viewer.layers[-1], "Filter", f"{operation} (cle-fft)")
    # It takes both a result and an opened layer, which the Assistant reloads out of turn.
    gui = choose(assistant, viewer, viewer.layers[-1], "Combine", "Convolve by FFT (cle-fft)")
    gui.input1.value = psf
    choose(assistant, viewer, viewer.layers[-1], "Filter", "Band-pass filter (cle-fft)")
    assistant.to_file("workflow.yaml")
    assistant.to_python("script.py")
    assistant.to_notebook("notebook.ipynb", execute=False)
    return first_runs


def main(command):
    import napari
    import numpy as np
    from napari_assistant import Assistant
    from napari_workflows import WorkflowManager

    viewer = napari.Viewer(show=False)
    viewer.open(["image.tif", "psf.tif"], plugin="napari")
    # Its thread sets layers' data beside the main one, which now and then crashes napari.
    WorkflowManager._update_invalid_layer = lambda _manager: None
    assistant = Assistant(viewer)
    viewer.window.add_dock_widget(assistant)
    more = (
        build(assistant, viewer) if command == "build" else assistant.load_workflow("workflow.yaml")
    )
    np.savez(command, **{layer.name: layer.data for layer in viewer.layers}, **(more or {}))


if __name__ == "__main__":
    main(sys.argv[1])
