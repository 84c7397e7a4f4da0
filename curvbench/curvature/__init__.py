"""Curvature-aware attention and the models made from it."""
