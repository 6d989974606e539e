"""Find things in aerial and satellite imagery by naming them."""

from pathlib import Path

# In a checkout, modeling/, processing/ and the data folders stand beside this package rather than inside it.
if not (Path(__file__).parent / "modeling").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

from skyground.hub.registration import register
from skyground.modeling import RSDinoConfig, RSDinoForObjectDetection
from skyground.processing import RSDinoProcessor

register()

__all__ = ["RSDinoConfig", "RSDinoForObjectDetection", "RSDinoProcessor"]
