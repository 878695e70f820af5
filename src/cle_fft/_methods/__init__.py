"""The methods of deconvolution, a folder each, behind interface.py; and what they share."""
