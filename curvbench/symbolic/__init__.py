"""Formulas, their derivatives and singular points, and random fields."""
