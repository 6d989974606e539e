"""Processors, pipelines, image reading and tiling. Flat and self-contained like modeling/, which they never import."""

from .image_georeference import WGS84, Georeference
from .image_locations import is_url, public_name, sidecars, with_sidecars
from .image_opening import PHOTO_ENDINGS, image_size, open_image, start_opening, survey_image
from .image_pixels import (
    SAMPLE_SIDE,
    SAMPLE_WINDOWS,
    SWEEP_SAMPLES,
    SWEEP_SIDE,
    ArraySource,
    Bands,
    PixelSource,
    Window,
)
from .image_stretch import UNSTRETCHED, StretchLimits, is_featureless
from .lesson_answers import ADDS, DROPS, FINDS, WRONG_PREFIX, Revision
from .pipeline_base import Outcome, ScenePipeline, box_dict, rows_in
from .pipeline_detection import DetectionPipeline, FixedClassPipeline
from .pipeline_grounding import GroundingPipeline, named_class
from .pipeline_naming import NOT_SEARCHED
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
from .scene_detections import Detections, areas, intersections, iou, share_inside
from .scene_scaling import choose_scale, square_size
from .scene_tiling import plan_some_tiles, plan_tiles
from .text_labelling import rescale
from .text_prompts import check_expressions, check_labels, spoken, tokenize_labels
from .text_vocabulary import ANY_OBJECT, Vocabulary

__all__ = [
    "ADDS",
    "ANY_OBJECT",
    "DROPS",
    "FINDS",
    "NOT_SEARCHED",
    "PHOTO_ENDINGS",
    "SAMPLE_SIDE",
    "SAMPLE_WINDOWS",
    "SWEEP_SAMPLES",
    "SWEEP_SIDE",
    "UNSTRETCHED",
    "WGS84",
    "WRONG_PREFIX",
    "ArraySource",
    "Bands",
    "DetectionPipeline",
    "Detections",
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
    "Revision",
    "Row",
    "ScenePipeline",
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
    "choose_scale",
    "doubts_by_text",
    "fast_dtype",
    "has_native_bfloat16",
    "image_size",
    "intersections",
    "iou",
    "is_featureless",
    "is_url",
    "join_doubts",
    "named_class",
    "open_image",
    "plan_some_tiles",
    "plan_tiles",
    "public_name",
    "rescale",
    "rows_in",
    "share_inside",
    "sidecars",
    "spoken",
    "square_size",
    "start_opening",
    "survey_image",
    "tokenize_labels",
    "with_sidecars",
    "without_secrets",
]
