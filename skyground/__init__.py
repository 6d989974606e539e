"""Find things in aerial and satellite imagery by naming or describing them."""

import gc
from pathlib import Path

# In a checkout, modeling/, processing/ and the data folders stand beside this package rather than inside it.
if not (Path(__file__).parent / "modeling").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# torch and transformers make many lasting objects, and searching them for garbage is a fifth of the import.
_was_collecting = gc.isenabled()
gc.disable()
try:
    from skyground.hub.conversion import convert
    from skyground.hub.loading import pipeline
    from skyground.hub.registration import register
    from skyground.modeling import (
        FRForObjectDetection,
        FRForVisualGrounding,
        FRGroundingConfig,
        RSDinoConfig,
        RSDinoForObjectDetection,
    )
    from skyground.processing import FRGroundingProcessor, RSDinoProcessor
    from skyground.scene.findings import Findings
    from skyground.scene.search import detect, ground
finally:
    if _was_collecting:
        gc.enable()

register()

__all__ = [
    "FRForObjectDetection",
    "FRForVisualGrounding",
    "FRGroundingConfig",
    "FRGroundingProcessor",
    "Findings",
    "RSDinoConfig",
    "RSDinoForObjectDetection",
    "RSDinoProcessor",
    "convert",
    "detect",
    "ground",
    "pipeline",
]
