"""Discretisations of a surface: finite elements, stencils and spherical harmonics."""
