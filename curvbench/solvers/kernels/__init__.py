"""The compiler of equations."""
