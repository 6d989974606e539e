"""Processors, pipelines, image reading and tiling. Flat and self-contained like modeling/, which they never import."""

from .image_georeference import WGS84, Georeference
from .image_locations import is_url, public_name
from .image_opening import image_size, open_image
from .image_pixels import ArraySource, PixelSource, Window
from .image_stretch import StretchLimits
from .pipeline_base import Outcome, box_dict, rows_in
from .pipeline_detection import DetectionPipeline, FixedClassPipeline
from .pipeline_grounding import GroundingPipeline, named_class
from .pipeline_notices import (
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
from .processing_base import SkygroundProcessor
from .processing_fr import FRGroundingProcessor
from .processing_rs_dino import RSDinoProcessor
from .runtime_precision import fast_dtype, has_native_bfloat16
from .scene_detections import areas, intersections, iou
from .text_labelling import rescale
from .text_prompts import check_expressions, check_labels, spoken
from .text_vocabulary import ANY_OBJECT, Vocabulary

__all__ = [
    "ANY_OBJECT",
    "WGS84",
    "ArraySource",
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
    "SkygroundProcessor",
    "SkygroundWarning",
    "StretchLimits",
    "UntrainedLabelWarning",
    "Vocabulary",
    "Window",
    "areas",
    "box_dict",
    "check_expressions",
    "check_labels",
    "doubts_by_text",
    "fast_dtype",
    "has_native_bfloat16",
    "image_size",
    "intersections",
    "iou",
    "is_url",
    "join_doubts",
    "named_class",
    "open_image",
    "public_name",
    "rescale",
    "rows_in",
    "spoken",
    "without_secrets",
]
