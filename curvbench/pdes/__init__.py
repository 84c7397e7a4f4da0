"""The equations, one a file."""
