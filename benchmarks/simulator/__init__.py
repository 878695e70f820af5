"""Flawed microscopes, simulated with NumPy and SciPy alone: nothing here comes from cle_fft."""
