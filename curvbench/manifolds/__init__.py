"""Symbolic surfaces, mesh files, discrete operators, curvature and transport."""
