"""Teaching a detector from a few examples."""
