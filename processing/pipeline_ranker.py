"""The default `visual-grounding` pipeline: a detector finds what a sentence names, and the ranker chooses."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download
from torch import Tensor

from .image_pixels import PixelSource
from .pipeline_base import READING_OPTIONS, Outcome, ScenePipeline, texts_of
from .pipeline_detection import JOB_OPTIONS, DetectionPipeline
from .pipeline_grounding import Answer
from .pipeline_notices import LowScoreWarning, Row, SkygroundWarning, join_doubts
from .ranker_candidates import Pool, frame_of, read_patches
from .ranker_finders import DetectorFinder, Finder, GivenFinder
from .ranker_memory import ImageMemory, Recollection
from .ranker_questions import Question, nouns_of
from .ranker_thesaurus import Thesaurus
from .ranker_words import split_words
from .runtime_grouping import Job
from .text_prompts import check_expressions

DETECTOR_FOLDER = "detector"  # within a complete ranker's
HEAT_MAP_NOTICE = "heat maps come from the paper's model, so fr-chagavlf-nano answers in the ranker's place"
SENTENCES_AT_ONCE, PATCHES_AT_ONCE = 32, 256
MOST_SEEN_AHEAD = 10_000  # boxes whose looks are noted before any sentence asks for them


def stored_detector(ranker: str, **download: Any) -> Path | None:
    """The detector within a ranker's folder or Hub repository, if there is one."""
    is_local = Path(ranker).is_dir()
    root = ranker if is_local else snapshot_download(ranker, allow_patterns=f"{DETECTOR_FOLDER}/*", **download)
    return folder if (folder := Path(root, DETECTOR_FOLDER)).is_dir() else None


class RankingPipeline(ScenePipeline):
    """`detector` is a detection pipeline, or a function that loads one: a caller with `candidates` needs none."""

    text_argument = "text"
    cpu_batch_size = gpu_batch_size = 1
    mixes_texts = True
    model_options = ("candidates", "top_k", "plurals", "threshold", "scale", "batch_size", *JOB_OPTIONS)

    def __init__(
        self,
        *args: Any,
        detector: DetectionPipeline | Callable[[], DetectionPipeline] | None = None,
        for_heat_maps: Callable[[], ScenePipeline] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._detector, self._for_heat_maps = detector, for_heat_maps
        self.autocast_dtype = None  # it would reach the detector too, and the ranker gains nothing by it
        self.memory = ImageMemory()
        self.thesaurus = Thesaurus(self.processor.synonyms, self.processor.kinds)
        self._embed = lru_cache(4096)(self._embed_name)

    def __call__(self, image: Any, text: Any = None, **options: Any) -> Any:
        """One {"score", "text", "label", "box"} for a sentence, and a list for a list. An unsure one has a `doubt`.

        With `top_k` each answer is a list of the best. With `plurals=True` each is a list too, which for a plural
        sentence holds all that fit. `candidates`, rows of {"label", "box"}, take the place of the detector's boxes.
        """
        return self.run(image, text, **options)

    @cached_property
    def detector(self) -> DetectionPipeline:
        if self._detector is None:
            return self._stored_detector()
        given: Any = self._detector  # its class may be another copy of ours, from another folder's code
        return given if isinstance(given, transformers.Pipeline) else given()

    @cached_property
    def for_heat_maps(self) -> ScenePipeline:
        if self._for_heat_maps is None:
            raise ValueError("a ranker has no heat maps: they come from the paper's models, such as fr-chagavlf-nano")
        return self._for_heat_maps()

    @cached_property
    def _detector_thesaurus(self) -> Thesaurus:
        config = self.detector.model.config
        return self.thesaurus.extended(config.trained_labels or {}, config.kinds or {})

    def outcomes(
        self, images: Iterable[Any], text: Any = None, on_open: Any = None, **options: Any
    ) -> Iterator[Outcome]:
        if options.pop("heat_maps", False):
            stand_in = self.for_heat_maps
            warnings.warn(SkygroundWarning(HEAT_MAP_NOTICE), stacklevel=1)
            return stand_in.outcomes(images, text, on_open, heat_maps=True, **options)
        reading = self._preprocess_params | {name: options[name] for name in READING_OPTIONS if name in options}
        items = (self._as_inputs(item, text) for item in images)
        reopened = (item | {"image": self.memory.open(item["image"], reading)} for item in items)
        return super().outcomes(reopened, text, on_open, **options)

    def check_text(self, text: Any) -> str | list[str]:
        expressions = check_expressions(text)
        return text if isinstance(text, str) else expressions

    def text_notices(self, texts: Sequence[str]) -> list[SkygroundWarning]:
        """None, since which words are nouns depends on the labels at hand."""
        return []

    def _forward(
        self,
        jobs: list[Job],
        batch_size: int,
        candidates: Iterable[Row] | None = None,
        top_k: int | None = None,
        plurals: bool = False,
        threshold: float | None = None,
        **for_detector: Any,
    ) -> list[Answer]:
        least = self.model.config.threshold if threshold is None else threshold
        if not 0 <= least <= 1:
            raise ValueError(f"the threshold must be from 0 to 1, not {threshold}")
        if top_k is not None and top_k < 1:
            raise ValueError(f"top_k must be at least 1, not {top_k}")
        for_detector |= {"batch_size": batch_size} if batch_size > 1 else {}
        answers = []
        for job in jobs:
            recollection = self.memory.recall(job.source)
            recollection.frame = recollection.frame or frame_of(job.source)
            finder = self._finder(job.source, recollection, candidates, for_detector)
            results, notices = [], []
            for question in self._questions(texts_of(job), finder):
                rows, fits = self._choose(question, job.source, recollection, least, top_k, plurals)
                notices += question.notices() + ([] if fits else [question.nothing_fits(bool(rows))])
                is_one_box = top_k is None and not plurals
                whole = recollection.frame["frame"].tolist()
                results.append((rows or [question.placeholder(whole)])[0] if is_one_box else rows)
            answers.append(Answer(results[0] if isinstance(job.text, str) else results, notices))
        return answers

    def _finder(
        self, source: PixelSource, recollection: Recollection, candidates: Any, options: dict[str, Any]
    ) -> Finder:
        if candidates is None:
            return DetectorFinder(self.detector, self._detector_thesaurus, source, recollection, options)
        return GivenFinder(Pool.given(candidates, source), self.thesaurus, self._likeness)

    def _questions(self, texts: list[str], finder: Finder) -> Iterator[Question]:
        sentences, readings = [self.processor.prepare(split_words(text), finder.labels) for text in texts], []
        for first in range(0, len(texts), SENTENCES_AT_ONCE):
            encoded = self.processor.encode(sentences[first : first + SENTENCES_AT_ONCE])
            readings += self.model.read(**self._on_device(encoded))
        finder.expect([noun for nouns in map(nouns_of, sentences, readings) for noun in nouns.values()])
        for text, sentence, reading in zip(texts, sentences, readings, strict=True):
            yield Question(text, sentence, reading, finder)

    def _choose(
        self,
        question: Question,
        source: PixelSource,
        recollection: Recollection,
        least: float,
        top_k: int | None,
        plurals: bool,
    ) -> tuple[list[Row], bool]:
        """The rows, best first, and whether the first fits the sentence."""
        pool, needs_pixels = question.pool, question.reading.needs_pixels
        if not len(pool):
            return [], False
        looks = self._looks(source, recollection, pool) if needs_pixels or len(pool) <= MOST_SEEN_AHEAD else None
        candidates = self._on_device(pool.tensors(question.named) | recollection.frame)
        ranking = self.model.rank(question.reading, candidates, looks if needs_pixels else None)
        self.check_scores(ranking.scores)
        logits, scores = (part.cpu().double().numpy() for part in ranking)
        order = np.argsort(-logits, kind="stable")[: np.isfinite(logits).sum()]
        fitting = order[scores[order] >= least]
        if plurals and question.is_plural:
            fitting = fitting[np.argsort(-scores[fitting], kind="stable")][:top_k]
            return [question.row(place, scores[place].item()) for place in fitting], len(fitting) > 0
        # A box that fits comes before a more typical one that does not.
        best = np.concatenate([fitting, order[scores[order] < least]])[: top_k or 1]
        rows = [question.row(*pair) for pair in zip(best, np.minimum.accumulate(scores[best]).tolist(), strict=True)]
        for row in rows[len(fitting) :] if len(fitting) else ():
            row["doubt"] = join_doubts([row.get("doubt", ""), LowScoreWarning.doubt])
        return rows, len(fitting) > 0

    def _looks(self, source: PixelSource, recollection: Recollection, pool: Pool) -> Tensor:
        keys, seen = [box.tobytes() for box in pool.boxes], recollection.looks
        unseen = [row for row, key in enumerate(keys) if key not in seen]
        for first in range(0, len(unseen), PATCHES_AT_ONCE):
            rows = unseen[first : first + PATCHES_AT_ONCE]
            patches = torch.from_numpy(read_patches(source, pool.boxes[rows])).to(self.device)
            looks = self.model.look(self.processor.normalize(patches)).cpu().numpy()
            seen.update(zip((keys[row] for row in rows), looks, strict=True))
        return torch.from_numpy(np.array([seen[key] for key in keys])).to(self.device)

    def _likeness(self, noun: str, labels: Sequence[str]) -> np.ndarray:
        return np.array([self._embed(label) for label in labels]) @ self._embed(noun)

    def _embed_name(self, name: str) -> np.ndarray:
        tokens = self.processor.tokenizer(" ".join(split_words(name)), truncation=True, return_tensors="pt")
        inputs = self._on_device({key: tokens[key] for key in ("input_ids", "attention_mask")})
        return self.model.text_encoder.embed_phrases(**inputs)[0].cpu().numpy()

    def _on_device(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensor.to(self.device) for name, tensor in tensors.items()}

    def _stored_detector(self) -> DetectionPipeline:
        """For users of the Hub, who have trusted this repository's code already."""
        config = self.model.config
        if not (folder := stored_detector(config.name_or_path, revision=getattr(config, "_commit_hash", None))):
            raise FileNotFoundError(f"{config.name_or_path}: holds no detector; pass `detector=` or `candidates=`")
        return transformers.pipeline(
            "zero-shot-object-detection", str(folder), device=self.device, trust_remote_code=True
        )

    def postprocess(self, outputs: Answer) -> Any:
        return outputs.result

    def result_notices(self, outputs: Answer) -> list[SkygroundWarning]:
        return outputs.notices

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        super().save_pretrained(save_directory, **kwargs)
        self.detector.save_pretrained(Path(save_directory, DETECTOR_FOLDER), **kwargs)
