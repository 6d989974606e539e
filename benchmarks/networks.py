"""The full-size networks and their peers, with random weights, on one kind of work at a time."""

import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import inputs
import peers
import torch
import transformers
from timing import DEVICE, ON_GPU, Timing, measure, size_of
from transformers import PreTrainedModel

import skyground
from skyground.hub.loading import locate_model
from skyground.modeling import compiled_layers
from skyground.processing import fast_dtype

LABELS, BOXES = inputs.labels(20), 20
SWIN_L = {"embed_dim": 192, "depths": [2, 2, 18, 2], "num_heads": [6, 12, 24, 48]}
DEEPSEEK_1_5B = {"hidden_size": 1536, "intermediate_size": 8960, "num_hidden_layers": 28, "num_attention_heads": 12}
TINY_SWIN = {"embed_dim": 8, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 1, 1]}
TINY_TEXT = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TINY_DETECTOR = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 30}


@dataclass(frozen=True)
class Trial:
    """One contender on one kind of work."""

    family: str  # detection or grounding
    work: str  # forward, training or scene
    is_ours: bool
    batch: int = 1
    expressions: int = 1  # for each image
    is_compiled: bool = False
    is_half: bool = ON_GPU
    is_tiny: bool = False

    @property
    def side(self) -> int:
        return 128 if self.is_tiny else 800

    @property
    def scene_side(self) -> int:
        return 8000 if ON_GPU and not self.is_tiny else self.side * 9 // 5  # 13 or 2 tiles a side

    def run(self, repeats: int) -> Timing:
        torch.manual_seed(0)
        model = self._build().to(DEVICE)
        if self.is_compiled and not self.is_ours:
            peers.compile_layers(model)
        return getattr(self, f"_time_{self.work}")(model, repeats)

    def size(self) -> dict[str, float]:
        return size_of(self._build(), self._inputs(torch.device("cpu"), torch.float32))

    def _build(self) -> PreTrainedModel | peers.StockGrounder:
        if self.family == "detection":
            parts: dict[str, Any] = {}
            if self.is_tiny:
                swin = transformers.SwinConfig(**TINY_SWIN, out_indices=[2, 3, 4])
                parts = {"backbone_config": swin, "text_config": transformers.BertConfig(**TINY_TEXT), **TINY_DETECTOR}
            if self.is_ours:
                tiling = {"tile_size": self.side, "tile_overlap": self.side // 5}
                model = skyground.RSDinoForObjectDetection(skyground.RSDinoConfig(**parts, **tiling))
            else:
                model = transformers.GroundingDinoForObjectDetection(transformers.GroundingDinoConfig(**parts))
            return model.eval()
        swin = transformers.SwinConfig(**TINY_SWIN if self.is_tiny else SWIN_L)
        language = transformers.Qwen2Config(**TINY_TEXT if self.is_tiny else DEEPSEEK_1_5B, num_key_value_heads=2)
        if not self.is_ours:
            return peers.StockGrounder(swin, language, 16 if self.is_tiny else 256).eval()
        sizes = {"pyramid_dim": 16, "roi_dim": 16} if self.is_tiny else {}
        config = skyground.FRGroundingConfig(backbone_config=swin, text_config=language, **sizes)
        return skyground.FRForVisualGrounding(config).eval()

    def _dtype(self, model: PreTrainedModel) -> torch.dtype:
        if self.is_ours:
            return fast_dtype(DEVICE, model.config.to_dict()) or torch.float32
        return torch.bfloat16 if self.is_half else torch.float32

    def _inputs(self, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
        text = ". ".join(LABELS) + "." if self.family == "detection" else inputs.SENTENCE
        return {
            "pixel_values": torch.randn(self.batch, 3, self.side, self.side, device=device, dtype=dtype),
            "input_ids": _tokenizer()([text] * self.batch * self.expressions, return_tensors="pt").input_ids.to(device),
        }

    def _time_forward(self, model: PreTrainedModel, repeats: int) -> Timing:
        dtype = self._dtype(model)
        model, batch = model.to(dtype), self._inputs(DEVICE, dtype)
        if self.is_compiled and self.is_ours:
            model.expect_passes(10**9)
        with torch.inference_mode():
            if self.is_ours and self.family == "detection":  # a pipeline encodes its prompt once
                batch["text_features"] = model.text_encoder(batch["input_ids"])
            return measure(partial(model, **batch), repeats, self.batch)

    def _time_training(self, model: PreTrainedModel, repeats: int) -> Timing:
        """A whole step with AdamW, under autocast on a GPU."""
        boxes = torch.rand(self.batch, BOXES, 4, device=DEVICE) * torch.tensor([0.6, 0.6, 0, 0], device=DEVICE) + 0.15
        labels = [{"class_labels": torch.arange(BOXES, device=DEVICE) % len(LABELS), "boxes": own} for own in boxes]
        batch = {**self._inputs(DEVICE, torch.float32), "labels": labels}
        optimizer = torch.optim.AdamW(model.train().parameters(), 1e-6, fused=True)

        def step() -> None:
            with compiled_layers() if self.is_compiled and self.is_ours else nullcontext():
                with self._autocast():
                    loss = model(**batch).loss
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()

        return measure(step, repeats, self.batch)

    def _time_scene(self, model: PreTrainedModel, repeats: int) -> Timing:
        """From a GeoTIFF. Neither side finds anything, since random boxes would time the merge of noise."""
        with tempfile.TemporaryDirectory() as folder:
            scene = inputs.write_scene(Path(folder), self.scene_side)
            work: Callable[[], object]
            if self.is_ours:
                torch.nn.init.constant_(model.decoder.class_heads[-1].bias.weight, -30.0)
                processor = skyground.RSDinoProcessor(transformers.GroundingDinoImageProcessor(), _tokenizer())
                finder = skyground.pipeline(model=model.to(self._dtype(model)), processor=processor)
                work = lambda: skyground.detect(scene, LABELS, finder).save(scene.with_suffix(".gpkg"))  # noqa: E731
            else:
                search = partial(peers.sliced_search, model, _tokenizer(), LABELS, scene, self.side, self.batch)
                work = self._autocast()(search)
            return measure(work, min(repeats, 3) if ON_GPU else 1, warm_ups=1)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(DEVICE.type, torch.bfloat16, enabled=self.is_half)


def _tokenizer() -> transformers.PreTrainedTokenizerBase:
    """BERT's vocabulary."""
    return skyground.RSDinoProcessor.from_pretrained(locate_model("rs-dino-nano")).tokenizer
