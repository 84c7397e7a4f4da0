"""Finite elements and time stepping."""
