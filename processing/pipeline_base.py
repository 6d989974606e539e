"""What the detection and grounding pipelines share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import Pipeline

from .opening import open_image
from .pixels import PixelSource

READING_OPTIONS = ("bands", "stretch", "timeout")


def box_dict(box: Sequence[float]) -> dict[str, float]:
    return dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))


class ScenePipeline(Pipeline):
    """Takes images and a text argument. A subclass reads the pixels that it needs in `_forward`."""

    _load_processor = True
    _load_image_processor = _load_video_processor = _load_feature_extractor = _load_tokenizer = False
    text_argument: str
    model_options: tuple[str, ...]
    cpu_batch_size: int
    gpu_batch_size: int

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        known = (*READING_OPTIONS, *self.model_options)
        if unknown := [name for name in options if name not in known]:
            raise TypeError(f"unknown option {unknown[0]!r}; the options are {', '.join(known)}")
        reading, model = (
            {name: options[name] for name in names if name in options}
            for names in (READING_OPTIONS, self.model_options)
        )
        return reading, model, {}

    def run(self, image: Any, text: Any, **options: Any) -> Any:
        """One image gives its result, a list a list, and any other iterable an iterator."""
        options.pop("num_workers", None)  # reading is always overlapped
        reading, model, _ = self._sanitize_parameters(**{"batch_size": self._batch_size, **options})
        settings: tuple[dict[str, Any], ...] = (
            {**self._preprocess_params, **reading},
            {**self._forward_params, **model},
            {},
        )

        def run_one(item: Any, text: Any) -> Any:
            item = item if isinstance(item, dict) else {"image": item}
            return self.run_single({self.text_argument: text, **item}, *settings)

        if isinstance(image, list | tuple):
            is_per_image = (
                isinstance(text, list | tuple) and text and all(isinstance(part, list | tuple) for part in text)
            )
            if is_per_image and len(text) != len(image):
                raise ValueError(f"there are {len(image)} images but {len(text)} lists of {self.text_argument}")
            return [run_one(item, text[index] if is_per_image else text) for index, item in enumerate(image)]
        is_single = isinstance(image, str | bytes | dict | Image.Image | np.ndarray | torch.Tensor)
        if not is_single and (isinstance(image, Iterable) or hasattr(image, "__getitem__")):
            return (run_one(item, text) for item in image)
        return run_one(image, text)

    def preprocess(self, inputs: dict[str, Any], **reading: Any) -> dict[str, Any]:
        return {"text": self.check_text(inputs[self.text_argument]), "image": inputs["image"], "reading": reading}

    def check_text(self, text: Any) -> Any:
        raise NotImplementedError

    def forward(self, model_inputs: dict[str, Any], **options: Any) -> Any:
        with self._opened(model_inputs["image"], model_inputs["reading"]) as source, self.inference():
            return self._forward({"source": source, "text": model_inputs["text"]}, **options)

    @contextmanager
    def _opened(self, image: Any, reading: dict[str, Any]) -> Iterator[PixelSource]:
        source = open_image(image, **reading)
        with nullcontext() if source is image else source:
            yield source

    @contextmanager
    def inference(self) -> Iterator[None]:
        was_training = self.model.training
        if was_training:
            self.model.eval()
        try:
            with self.device_placement(), torch.inference_mode():
                yield
        finally:
            if was_training:
                self.model.train()

    def default_batch_size(self) -> int:
        return self.cpu_batch_size if self.device.type == "cpu" else self.gpu_batch_size

    def pixel_values(self, images: Sequence[Image.Image]) -> torch.Tensor:
        pixels = torch.from_numpy(np.stack([np.asarray(image)[..., :3] for image in images]))
        return self.processor.normalize(pixels.to(self.device))

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)
