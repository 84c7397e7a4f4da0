"""Networks for regular grids and structured meshes."""
