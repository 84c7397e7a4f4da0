"""Datasets of any system of equations, on any family of shapes."""
