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
from .naming import Namer
from .naming_regions import Framing, encode_boxes
from .naming_words import question_for
from .pipeline_base import Outcome, ScenePipeline, box_dict, rows_in
from .pipeline_detection import DetectionPipeline, FixedClassPipeline
from .pipeline_grounding import GroundingPipeline, named_class
from .pipeline_naming import NOT_SEARCHED
from .pipeline_notices import (
    IgnoredWordWarning,
    ImageWarning,
    LowScoreWarning,
    NothingFitsWarning,
    ReadingWarning,
    Row,
    SkygroundWarning,
    UntrainedLabelWarning,
    doubts_by_text,
    join_doubts,
    without_secrets,
)
from .pipeline_ranker import DETECTOR_FOLDER, HEAT_MAP_NOTICE, RankingPipeline, stored_detector
from .processing_base import SkygroundProcessor
from .processing_fr import FRGroundingProcessor
from .processing_ranker import BoxRankerProcessor
from .processing_rs_dino import RSDinoProcessor
from .ranker_candidates import PATCH_MARGIN, PATCH_SIDE, Pool, read_patches
from .ranker_words import NUMBER_WORDS, split_words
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
    "DETECTOR_FOLDER",
    "DROPS",
    "FINDS",
    "HEAT_MAP_NOTICE",
    "NOT_SEARCHED",
    "NUMBER_WORDS",
    "PATCH_MARGIN",
    "PATCH_SIDE",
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
    "BoxRankerProcessor",
    "DetectionPipeline",
    "Detections",
    "FRGroundingProcessor",
    "FixedClassPipeline",
    "Framing",
    "Georeference",
    "GroundingPipeline",
    "IgnoredWordWarning",
    "ImageWarning",
    "LowScoreWarning",
    "Namer",
    "NothingFitsWarning",
    "Outcome",
    "PixelSource",
    "Pool",
    "RSDinoProcessor",
    "RankingPipeline",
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
    "encode_boxes",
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
    "question_for",
    "read_patches",
    "rescale",
    "rows_in",
    "share_inside",
    "sidecars",
    "split_words",
    "spoken",
    "square_size",
    "start_opening",
    "stored_detector",
    "survey_image",
    "tokenize_labels",
    "with_sidecars",
    "without_secrets",
]
