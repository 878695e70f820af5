"""From an input file to an output file, in tiles, with nothing lost on the way."""
