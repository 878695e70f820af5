"""The napari plugin; napari.yaml names its parts."""
