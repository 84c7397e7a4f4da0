"""A saved run in use: load it, predict with it, differentiate it and export it."""
