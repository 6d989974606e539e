"""Make transformers' Auto classes aware of ours, and ours aware of theirs, for saving."""

import transformers
from transformers.pipelines import PIPELINE_REGISTRY

from skyground.modeling import (
    BoxRankerConfig,
    BoxRankerForVisualGrounding,
    FRForObjectDetection,
    FRForVisualGrounding,
    FRGroundingConfig,
    RSDinoConfig,
    RSDinoForObjectDetection,
)
from skyground.processing import BoxRankerProcessor, FRGroundingProcessor, GroundingPipeline, RSDinoProcessor


def register() -> None:
    for config, processor in (
        (RSDinoConfig, RSDinoProcessor),
        (FRGroundingConfig, FRGroundingProcessor),
        (BoxRankerConfig, BoxRankerProcessor),
    ):
        transformers.AutoConfig.register(config.model_type, config, exist_ok=True)
        transformers.AutoProcessor.register(config, processor, exist_ok=True)
        config.register_for_auto_class()
        processor.register_for_auto_class()
    transformers.AutoModel.register(RSDinoConfig, RSDinoForObjectDetection, exist_ok=True)
    for model, auto_class in (
        (RSDinoForObjectDetection, transformers.AutoModelForZeroShotObjectDetection),
        (FRForObjectDetection, transformers.AutoModelForObjectDetection),
        (FRForVisualGrounding, transformers.AutoModel),
        (BoxRankerForVisualGrounding, transformers.AutoModel),
    ):
        auto_class.register(model.config_class, model, exist_ok=True)
        model.register_for_auto_class(auto_class)
    transformers.AutoModel.register(FRGroundingConfig, (FRForVisualGrounding, FRForObjectDetection), exist_ok=True)
    PIPELINE_REGISTRY.register_pipeline("visual-grounding", GroundingPipeline, pt_model=transformers.AutoModel)
