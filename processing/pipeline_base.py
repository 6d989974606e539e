"""What the detection and grounding pipelines share."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from transformers import Pipeline

from .image_pixels import PixelSource
from .pipeline_notices import (
    MOST_NAMED,
    IgnoredWordWarning,
    Row,
    SkygroundWarning,
    UntrainedLabelWarning,
    listed,
    mark_rows,
    notice_from_note,
)
from .pipeline_predictors import PredictorCache
from .processing_base import SkygroundProcessor
from .runtime_grouping import Grouper, Job, Text
from .runtime_precision import fast_dtype, is_out_of_memory
from .text_prompts import spoken, tokenize_labels, unreadable_words
from .text_vocabulary import Vocabulary

READING_OPTIONS = ("bands", "stretch", "timeout")
BATCHES_IN_A_GROUP = 4  # of images, so that reading, the model and post-processing overlap


def box_dict(box: Sequence[float]) -> dict[str, float]:
    return dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))


class Outcome(NamedTuple):
    source: PixelSource | None  # for its notes and its georeference
    result: Any
    error: Exception | None = None
    notices: Sequence[SkygroundWarning] = ()

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result


class ScenePipeline(Pipeline):
    """Takes images and a text argument. A subclass's `_forward` takes a group of jobs, and reads what it needs."""

    _load_processor = True
    _load_image_processor = _load_video_processor = _load_feature_extractor = _load_tokenizer = False
    processor: SkygroundProcessor
    text_argument: str
    model_options: tuple[str, ...]
    cpu_batch_size: int
    gpu_batch_size: int
    mixes_texts: bool  # whether images with different texts can share a batch
    untrained_words = "not trained on"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The model may be the caller's own, so its weights keep their precision.
        is_open = kwargs.get("dtype") == "auto" and self.model.dtype == torch.float32
        is_open = is_open and self.model.fast_paths_are_on()
        self.predictors: PredictorCache = {}  # of the present call only, as the model may change between calls
        self.autocast_dtype = fast_dtype(self.device, self.model.config.to_dict()) if is_open else None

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
        """One image gives its result, a list a list, and any other iterable an iterator. Notices are warnings."""
        if isinstance(image, list | tuple):
            if isinstance(text, list | tuple) and text and all(isinstance(part, list | tuple) for part in text):
                if len(text) != len(image):
                    raise ValueError(f"there are {len(image)} images but {len(text)} lists of {self.text_argument}")
                image = [self._as_inputs(item, own) for item, own in zip(image, text, strict=True)]
            return list(_results(self.outcomes(image, text, **options)))
        is_single = isinstance(image, str | bytes | dict | Image.Image | np.ndarray | torch.Tensor)
        if not is_single and (isinstance(image, Iterable) or hasattr(image, "__getitem__")):
            return _results(self.outcomes(image, text, **options))
        return self.run([self._as_inputs(image, text)], None, **options)[0]

    def outcomes(
        self,
        images: Iterable[object],
        text: str | Sequence[str] | None = None,
        on_open: Callable[[PixelSource], None] | None = None,
        **options: Any,
    ) -> Iterator[Outcome]:
        """For each image in turn its result and notices, or the error that it caused. `on_open` may refuse an image."""
        self.predictors.clear()
        options.pop("num_workers", None)  # reading is always overlapped
        reading, settings, _ = self._sanitize_parameters(**{"batch_size": self._batch_size, **options})
        reading, settings = {**self._preprocess_params, **reading}, {**self._forward_params, **settings}
        on_cpu, asked = self.device.type == "cpu", settings["batch_size"]
        settings["batch_size"] = batch_size = asked or (self.cpu_batch_size if on_cpu else self.gpu_batch_size)
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        group_size = 1 if batch_size == 1 or (on_cpu and not asked) else BATCHES_IN_A_GROUP * batch_size

        def prepare(item: object) -> tuple[object, Text]:
            return self.preprocess(self._as_inputs(item, text))

        groups = Grouper(prepare, reading, group_size, self.mixes_texts, on_open).groups(images)
        return (outcome for group in groups for outcome in self._answer(group, settings))

    def _as_inputs(self, item: object, text: object) -> dict[str, Any]:
        return {self.text_argument: text, **(item if isinstance(item, dict) else {"image": item})}

    def _answer(self, group: list[Job] | Exception, settings: dict[str, Any]) -> Iterator[Outcome]:
        if isinstance(group, Exception):
            yield Outcome(None, None, group)
            return
        outputs = None
        try:
            outputs = self._forward_in_memory(group, settings)
        except Exception as error:  # of any kind, or one odd file would cost a long job all its results
            if len(group) == 1:
                yield Outcome(None, None, error)
                return
        for row, job in enumerate(group):
            if outputs is None:  # apart, so that a damaged file costs no other image its result
                yield from self._answer([job], settings)
            else:
                yield self._outcome(job, outputs[row])

    def _forward_in_memory(self, group: list[Job], settings: dict[str, Any]) -> list[Any]:
        """Running out of memory halves the batch, for the rest of the call."""
        while True:
            try:
                with self.inference():
                    return self._forward(group, **settings)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                self.model.drop_graphs()
                if settings["batch_size"] == 1:
                    raise
            settings["batch_size"] //= 2
            message = f"the {self.device.type} ran out of memory, so batch_size is now {settings['batch_size']}"
            warnings.warn(SkygroundWarning(message), stacklevel=1)

    def _outcome(self, job: Job, outputs: Any) -> Outcome:
        own = [*map(notice_from_note, job.source.notes), *self.result_notices(outputs)]
        for notice in own:
            notice.image = job.source.name
        result, notices = self.postprocess(outputs), [*self.text_notices(texts_of(job)), *own]
        mark_rows(rows_in(result), notices)
        return Outcome(job.source, result, None, notices)

    def result_notices(self, outputs: Any) -> list[SkygroundWarning]:
        """What the model found doubtful in one image. `outputs` is what `postprocess` gets."""
        return []

    def text_notices(self, texts: Sequence[str]) -> list[SkygroundWarning]:
        """What is doubtful about these labels or sentences in any image."""
        notices: list[SkygroundWarning] = []
        if untrained := self.untrained(texts):
            recorded = map(self.processor.tokenizer.decode, self.recorded_labels[:MOST_NAMED])
            known = ", ".join(dict.fromkeys([*self.model.config.trained_labels, *recorded]))
            message = (
                f"{self.untrained_words} {listed(untrained)}, so do not trust the result. This model knows: {known}."
            )
            notices.append(UntrainedLabelWarning(message, untrained))
        # A class that was trained under a name that the tokenizer cannot spell is found under that name too.
        learned = {word for name in self.model.config.trained_labels or () for word in name.split()}
        unreadable = unreadable_words(self.processor.tokenizer, texts) - learned
        for text in texts if unreadable else ():
            if words := [word for word in spoken(text).split() if word in unreadable]:
                message = f"the text encoder cannot read {', '.join(map(repr, words))} in {text!r}; write it in English"
                notices.append(IgnoredWordWarning(message, [text]))
        return notices

    def untrained(self, texts: Sequence[str]) -> list[str]:
        """A checkpoint that does not list its classes, such as Grounding DINO, is taken to know them all."""
        vocabulary = self.vocabulary
        unknown = [text for text in texts if vocabulary.classes and vocabulary.class_of(text) is None]
        if recorded := set(map(tuple, self.recorded_labels)):
            tokens = tokenize_labels(self.processor.tokenizer, unknown)
            return [text for text, own in zip(unknown, tokens, strict=True) if own not in recorded]
        return unknown

    @property
    def recorded_labels(self) -> list[list[int]]:
        """The tokens of the labels that the model has learnt outside `skyground train`."""
        return getattr(self.model.config, "trained_token_ids", [])

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.model.config)

    def preprocess(self, inputs: dict[str, Any]) -> tuple[object, Text]:
        return inputs["image"], self.check_text(inputs[self.text_argument])

    def check_text(self, text: Text) -> Text:
        raise NotImplementedError

    @contextmanager
    def inference(self) -> Iterator[None]:
        was_training, dtype = self.model.training, self.autocast_dtype
        if was_training:
            self.model.eval()
        precision = torch.autocast(self.device.type, dtype) if dtype else nullcontext()
        try:
            with self.device_placement(), torch.inference_mode(), precision:
                yield
        finally:
            self.model.expect_passes(0)
            if was_training:
                self.model.train()

    def pixel_values(self, images: Sequence[np.ndarray], size: tuple[int, int]) -> torch.Tensor:
        """8-bit images as one batch of (height, width) `size`, padded with zeros at the bottom and the right."""
        # From pinned memory, the copy does not wait for the batch that the GPU is still working on.
        staged = torch.empty(len(images), *size, 3, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        for row, image in zip(staged.numpy(), images, strict=True):
            row[: image.shape[0], : image.shape[1]] = image[..., :3]
        pixels = self.processor.normalize(staged.to(self.device, non_blocking=self.device.type == "cuda"))
        for row, image in enumerate(images):
            if image.shape[:2] != size:
                pixels[row, :, image.shape[0] :] = pixels[row, :, :, image.shape[1] :] = 0
        return pixels

    def check_scores(self, scores: torch.Tensor) -> None:
        """A score that is not a number would pass for an empty image."""
        if scores.isnan().any():
            raise FloatingPointError("the model's scores are not numbers: if its weights are sound, use dtype float32")

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)


def texts_of(job: Job) -> list[str]:
    return [job.text] if isinstance(job.text, str) else job.text


def rows_in(result: Row | list[Any]) -> list[Row]:
    """One image's rows, however they are nested."""
    return [result] if isinstance(result, dict) else [row for part in result for row in rows_in(part)]


def _results(outcomes: Iterable[Outcome]) -> Iterator[Any]:
    told: set[str] = set()  # what holds for every image is said once
    for outcome in outcomes:
        for notice in outcome.notices:
            if notice.message not in told:
                warnings.warn(notice, stacklevel=1)
            if not notice.image:
                told.add(notice.message)
        yield outcome.unwrap()
