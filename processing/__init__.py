"""Processors, pipelines, image reading and tiling. Flat and self-contained like modeling/, which they never import."""

from .detections import areas, intersections, iou
from .georeference import WGS84, Georeference
from .opening import image_size, open_image
from .pipeline_base import Outcome, box_dict
from .pipeline_detection import DetectionPipeline, FixedClassPipeline
from .pipeline_grounding import GroundingPipeline, LowScoreWarning, named_class
from .pixels import PixelSource
from .precision import fast_dtype
from .processing_fr import FRGroundingProcessor
from .processing_rs_dino import RSDinoProcessor
from .prompts import check_expressions, check_labels, spoken
from .rasters import is_url
from .stretch import StretchLimits

__all__ = [
    "WGS84",
    "DetectionPipeline",
    "FRGroundingProcessor",
    "FixedClassPipeline",
    "Georeference",
    "GroundingPipeline",
    "LowScoreWarning",
    "Outcome",
    "PixelSource",
    "RSDinoProcessor",
    "StretchLimits",
    "areas",
    "box_dict",
    "check_expressions",
    "check_labels",
    "fast_dtype",
    "image_size",
    "intersections",
    "iou",
    "is_url",
    "named_class",
    "open_image",
    "spoken",
]
