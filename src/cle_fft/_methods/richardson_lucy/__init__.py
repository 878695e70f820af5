"""Non-circulant Richardson-Lucy deconvolution. formulas.cl is the method itself."""
