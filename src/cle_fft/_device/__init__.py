"""cle's OpenCL context and queue, and the arrays and programs that live there."""
