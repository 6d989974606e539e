"""The names that `import skyground` offers. Importing them registers our classes with transformers' Auto classes."""

import gc

# torch and transformers make many lasting objects, and searching them for garbage is a fifth of the import.
_was_collecting = gc.isenabled()
gc.disable()
try:
    from skyground.hub.conversion import convert
    from skyground.hub.loading import pipeline
    from skyground.hub.registration import register
    from skyground.modeling import (
        BoxRankerConfig,
        BoxRankerForVisualGrounding,
        FRForObjectDetection,
        FRForVisualGrounding,
        FRGroundingConfig,
        RSDinoConfig,
        RSDinoForObjectDetection,
    )
    from skyground.processing import (
        BoxRankerProcessor,
        FRGroundingProcessor,
        IgnoredWordWarning,
        ImageWarning,
        LowScoreWarning,
        NothingFitsWarning,
        ReadingWarning,
        RSDinoProcessor,
        SkygroundWarning,
        UntrainedLabelWarning,
    )
    from skyground.scene.findings import Findings
    from skyground.scene.search import detect, ground
    from skyground.teaching.results import Teaching
    from skyground.teaching.teacher import teach
finally:
    if _was_collecting:
        gc.enable()

register()

__all__ = [
    "BoxRankerConfig",
    "BoxRankerForVisualGrounding",
    "BoxRankerProcessor",
    "FRForObjectDetection",
    "FRForVisualGrounding",
    "FRGroundingConfig",
    "FRGroundingProcessor",
    "Findings",
    "IgnoredWordWarning",
    "ImageWarning",
    "LowScoreWarning",
    "NothingFitsWarning",
    "RSDinoConfig",
    "RSDinoForObjectDetection",
    "RSDinoProcessor",
    "ReadingWarning",
    "SkygroundWarning",
    "Teaching",
    "UntrainedLabelWarning",
    "convert",
    "detect",
    "ground",
    "pipeline",
    "teach",
]
