"""Recipes, sampling and the training loop."""
