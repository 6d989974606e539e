"""Make transformers' Auto classes aware of ours."""

from transformers import AutoConfig, AutoModel, AutoModelForZeroShotObjectDetection, AutoProcessor

from skyground.modeling import RSDinoConfig, RSDinoForObjectDetection
from skyground.processing import RSDinoProcessor


def register() -> None:
    AutoConfig.register(RSDinoConfig.model_type, RSDinoConfig, exist_ok=True)
    AutoModel.register(RSDinoConfig, RSDinoForObjectDetection, exist_ok=True)
    AutoModelForZeroShotObjectDetection.register(RSDinoConfig, RSDinoForObjectDetection, exist_ok=True)
    AutoProcessor.register(RSDinoConfig, RSDinoProcessor, exist_ok=True)
