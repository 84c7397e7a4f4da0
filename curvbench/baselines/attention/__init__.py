"""Networks that attend over points."""
