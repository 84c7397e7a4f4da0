"""Solution families, manufactured and simulated data, and the named tasks."""
