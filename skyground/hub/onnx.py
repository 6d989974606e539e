"""ONNX export, for one image of the model's tile size and one padded prompt. docs/hub.md lists inputs and outputs."""

import warnings
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from skyground.extras import require_extra
from skyground.modeling import FRForVisualGrounding, RSDinoForObjectDetection, SkygroundModel
from skyground.processing import SkygroundProcessor

PROMPT_TOKENS = 64


class _Graph(nn.Module):
    def __init__(self, model: SkygroundModel, input_names: list[str], output_names: list[str]) -> None:
        super().__init__()
        self.model, self.input_names, self.output_names = model, input_names, output_names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        output = self.model(**dict(zip(self.input_names, inputs, strict=True)))
        return tuple(output[name] for name in self.output_names)


def export_onnx(model: SkygroundModel, processor: SkygroundProcessor, path: Path) -> None:
    require_extra("onnx", "onnxscript")
    if isinstance(model, RSDinoForObjectDetection):
        side, paddings = model.config.tile_size, {"input_ids": 0, "attention_mask": 0, "label_ids": -1}
        outputs = ["label_logits", "pred_boxes"]
    elif isinstance(model, FRForVisualGrounding):
        side, paddings = processor.image_processor.size["height"], {"input_ids": 0, "attention_mask": 0}
        outputs = ["scores", "pred_boxes"]
    else:
        raise ValueError("the pre-training detector and the ranker have no ONNX export")
    text = processor(text=["ship"])
    inputs = {"pixel_values": torch.zeros(1, 3, side, side)}
    for name, padding in paddings.items():
        inputs[name] = functional.pad(text[name], (0, PROMPT_TOKENS - text[name].shape[1]), value=padding)
    graph = _Graph(model.float(), list(inputs), outputs).eval()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        graph(*inputs.values())  # fills the caches of anchors and positions with real tensors
        program = torch.onnx.export(
            graph, tuple(inputs.values()), input_names=list(inputs), output_names=outputs, verbose=False
        )
        cast(torch.onnx.ONNXProgram, program).save(path)
