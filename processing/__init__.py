"""Processors, pipelines and tiling. Flat and self-contained like modeling/, which they never import."""

from .pixels import ImageSource, PixelSource, read_resized
from .processing_rs_dino import RSDinoProcessor
from .prompts import check_labels, spoken

__all__ = ["ImageSource", "PixelSource", "RSDinoProcessor", "check_labels", "read_resized", "spoken"]
