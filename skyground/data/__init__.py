"""Datasets: their files, their class names, and synthetic scenes."""
