"""The models to beat, one a file."""
