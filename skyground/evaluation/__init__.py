"""Metrics, and scoring a model on a dataset."""
