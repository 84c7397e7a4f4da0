"""Steps in time, a method a file, and Newton's method."""
