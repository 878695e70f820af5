"""What every layer speaks: stacks, options, units, notes and records. It computes nothing."""
