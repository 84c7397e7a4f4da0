"""Discretisations and time steppers, which the truth and the classical baselines share."""
