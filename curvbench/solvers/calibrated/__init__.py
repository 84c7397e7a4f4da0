"""Coarse solvers with a few constants that are fitted to data. They are `calibrated`."""
