"""A benchmark for neural PDE solvers on curved surfaces."""
