"""The networks and their losses. These files are flat and self-contained, so that they can ship in a Hub repository."""

from .configuration_base import SkygroundConfig
from .configuration_fr import FRGroundingConfig
from .configuration_rs_dino import RSDinoConfig
from .dino_lessons import lesson_changes, lesson_config
from .modeling_base import SAFE_LOADING, TEXT_ENCODER_PREFIX, SkygroundModel
from .modeling_fr import FRForObjectDetection, FRForVisualGrounding
from .modeling_rs_dino import RSDinoForObjectDetection
from .runtime_compiling import compiled_layers, is_worth_compiling
from .runtime_fast_paths import FastPathWarning, fast_paths_are_on

__all__ = [
    "SAFE_LOADING",
    "TEXT_ENCODER_PREFIX",
    "FRForObjectDetection",
    "FRForVisualGrounding",
    "FRGroundingConfig",
    "FastPathWarning",
    "RSDinoConfig",
    "RSDinoForObjectDetection",
    "SkygroundConfig",
    "SkygroundModel",
    "compiled_layers",
    "fast_paths_are_on",
    "is_worth_compiling",
    "lesson_changes",
    "lesson_config",
]
