"""What users could install instead: transformers' Grounding DINO, SAHI, and an FR-AVLF made of stock parts."""

from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

REPEATED_LAYERS = ("SwinLayer", "GroundingDinoEncoderLayer", "GroundingDinoDecoderLayer", "Qwen2DecoderLayer")
TEXT_ROWS, TEXT_GRID = 41, 25


def compile_layers(model: nn.Module) -> None:
    """Layer by layer, since a whole Grounding DINO breaks into many graphs."""
    torch._dynamo.config.recompile_limit = 64
    for module in model.modules():
        if type(module).__name__ in REPEATED_LAYERS:
            module.compile(dynamic=False)


class StockGrounder(nn.Module):
    """FR-AVLF from transformers' Swin and language model, and torchvision's FPN, RPN and RoI heads."""

    def __init__(
        self, swin: transformers.SwinConfig, language: transformers.PreTrainedConfig, width: int = 256
    ) -> None:
        super().__init__()
        swin.out_features = ["stage1", "stage2", "stage3", "stage4"]
        self.swin, self.language = transformers.SwinBackbone(swin), transformers.AutoModel.from_config(language)
        self.pyramid = FeaturePyramidNetwork(self.swin.channels, width, LastLevelMaxPool())
        self.words = nn.Sequential(nn.Linear(language.hidden_size, 768), nn.ReLU(), nn.Linear(768, TEXT_GRID**2))
        self.mix = nn.Sequential(
            nn.Conv2d(width + TEXT_ROWS, 2 * width, 3, padding=1), nn.ReLU(), nn.Conv2d(2 * width, width, 3, padding=1)
        )
        features = SimpleNamespace(out_channels=width)  # stands for the backbone, which `forward` runs
        self.detector = FasterRCNN(features, num_classes=2, box_detections_per_img=1)

    def forward(self, pixel_values: Tensor, input_ids: Tensor) -> list[dict[str, Tensor]]:
        levels = self.pyramid({str(index): stage for index, stage in enumerate(self.swin(pixel_values).feature_maps)})
        words = self.words(self.language(input_ids, use_cache=False).last_hidden_state).relu()
        maps = functional.pad(words, (0, 0, 0, TEXT_ROWS - words.shape[1])).unflatten(2, (TEXT_GRID, TEXT_GRID))
        fused = {
            name: self.mix(torch.cat([level, functional.interpolate(maps, level.shape[2:], mode="bilinear")], 1))
            for name, level in levels.items()
        }
        images = ImageList(pixel_values, [(pixel_values.shape[2], pixel_values.shape[3])] * len(pixel_values))
        # torchvision's operators take bfloat16 only under autocast.
        with torch.autocast(words.device.type, torch.bfloat16, enabled=words.dtype == torch.bfloat16):
            return self.detector.roi_heads(fused, self.detector.rpn(images, fused)[0], images.image_sizes)[0]


def sliced_search(
    model: transformers.PreTrainedModel,
    tokenizer: transformers.PreTrainedTokenizerBase,
    labels: list[str],
    scene: Path,
    side: int,
    batch: int,
) -> object:
    """SAHI's own wrapper of Grounding DINO. Its threshold lets no random box through, so it has none to merge."""
    from sahi.models.huggingface import HuggingfaceDetectionModel
    from sahi.predict import get_sliced_prediction

    images = transformers.GroundingDinoImageProcessor(size={"shortest_edge": side, "longest_edge": side})
    wrapper = HuggingfaceDetectionModel(
        model=model,
        processor=transformers.GroundingDinoProcessor(images, tokenizer),
        device=str(model.device),
        confidence_threshold=1.0,
        text_labels=labels,
    )
    return get_sliced_prediction(str(scene), wrapper, side, side, verbose=0, batch_size=batch)
