"""From a stack to a stack: calibrate, restore, transform, sink. pipeline.py puts it together."""
