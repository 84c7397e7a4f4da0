"""Fitting a model: budgets, options, scaling, the stepper, the loop and checkpoints."""
