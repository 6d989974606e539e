"""Rasters in, map layers and pictures out."""
