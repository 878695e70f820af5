"""The OpenCL device and its queue, and the arrays and programs that live there."""
