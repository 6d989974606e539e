"""The networks and their losses. These files are flat and self-contained, so that they can ship in a Hub repository."""

from .configuration_base import SkygroundConfig
from .configuration_fr import FRGroundingConfig
from .configuration_ranker import BoxRankerConfig
from .configuration_rs_dino import RSDinoConfig
from .dino_lessons import lesson_changes, lesson_config
from .modeling_base import SAFE_LOADING, TEXT_ENCODER_PREFIX, SkygroundModel
from .modeling_fr import FRForObjectDetection, FRForVisualGrounding
from .modeling_ranker import BoxRankerForVisualGrounding
from .modeling_rs_dino import RSDinoForObjectDetection
from .ranker_conditions import FORM_CONCEPTS, PLACE_CONCEPTS, RELATION_CONCEPTS, ConditionTargets
from .ranker_layout import reach, shared_area
from .ranker_looks import LookTargets
from .ranker_meaning import COLOURS, DIRECTIONS, FLAGS, SIDES, SLOTS, Mention, Reading, Role
from .ranker_reader import IGNORED, ReadingTargets
from .runtime_compiling import compiled_layers, is_worth_compiling
from .runtime_fast_paths import FastPathWarning, fast_paths_are_on

__all__ = [
    "COLOURS",
    "DIRECTIONS",
    "FLAGS",
    "FORM_CONCEPTS",
    "IGNORED",
    "PLACE_CONCEPTS",
    "RELATION_CONCEPTS",
    "SAFE_LOADING",
    "SIDES",
    "SLOTS",
    "TEXT_ENCODER_PREFIX",
    "BoxRankerConfig",
    "BoxRankerForVisualGrounding",
    "ConditionTargets",
    "FRForObjectDetection",
    "FRForVisualGrounding",
    "FRGroundingConfig",
    "FastPathWarning",
    "LookTargets",
    "Mention",
    "RSDinoConfig",
    "RSDinoForObjectDetection",
    "Reading",
    "ReadingTargets",
    "Role",
    "SkygroundConfig",
    "SkygroundModel",
    "compiled_layers",
    "fast_paths_are_on",
    "is_worth_compiling",
    "lesson_changes",
    "lesson_config",
    "reach",
    "shared_area",
]
