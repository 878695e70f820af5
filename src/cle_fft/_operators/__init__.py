"""The building blocks that `fft`, `signal`, `conv1d` and `grid` share, for checked arguments."""
