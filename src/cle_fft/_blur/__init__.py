"""The microscope's blur, which every method inverts, and what can be told from its PSF."""
