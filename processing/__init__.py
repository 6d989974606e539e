"""Processors, pipelines, image reading and tiling. Flat and self-contained like modeling/, which they never import."""

from .detections import areas, intersections, iou
from .georeference import WGS84, Georeference
from .locations import is_url, public_name
from .notices import (
    IgnoredWordWarning,
    ImageWarning,
    LowScoreWarning,
    ReadingWarning,
    Row,
    SkygroundWarning,
    UntrainedLabelWarning,
    doubts_by_text,
    join_doubts,
    without_secrets,
)
from .opening import image_size, open_image
from .pipeline_base import Outcome, box_dict, rows_in
from .pipeline_detection import DetectionPipeline, FixedClassPipeline
from .pipeline_grounding import GroundingPipeline, named_class
from .pixels import PixelSource
from .precision import fast_dtype
from .processing_fr import FRGroundingProcessor
from .processing_rs_dino import RSDinoProcessor
from .prompts import check_expressions, check_labels, spoken
from .stretch import StretchLimits

__all__ = [
    "WGS84",
    "DetectionPipeline",
    "FRGroundingProcessor",
    "FixedClassPipeline",
    "Georeference",
    "GroundingPipeline",
    "IgnoredWordWarning",
    "ImageWarning",
    "LowScoreWarning",
    "Outcome",
    "PixelSource",
    "RSDinoProcessor",
    "ReadingWarning",
    "Row",
    "SkygroundWarning",
    "StretchLimits",
    "UntrainedLabelWarning",
    "areas",
    "box_dict",
    "check_expressions",
    "check_labels",
    "doubts_by_text",
    "fast_dtype",
    "image_size",
    "intersections",
    "iou",
    "is_url",
    "join_doubts",
    "named_class",
    "open_image",
    "public_name",
    "rows_in",
    "spoken",
    "without_secrets",
]
