"""The truth of a user's own problem: manufactured, or simulated as finely as it needs."""
