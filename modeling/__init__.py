"""The networks and their losses. These files are flat and self-contained, so that they can ship in a Hub repository."""

from .configuration_rs_dino import RSDinoConfig
from .modeling_rs_dino import TEXT_ENCODER_PREFIX, RSDinoForObjectDetection, RSDinoOutput

__all__ = ["TEXT_ENCODER_PREFIX", "RSDinoConfig", "RSDinoForObjectDetection", "RSDinoOutput"]
