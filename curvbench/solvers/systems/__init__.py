"""One solver for any system of equations. It makes their truth, and it is `simulator`."""
