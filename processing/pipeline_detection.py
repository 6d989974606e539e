"""The `zero-shot-object-detection` pipeline: all labels at once, on an image of any size."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from .lesson_answers import own_vocabulary
from .naming_words import Question, question_for
from .pipeline_base import ScenePipeline, box_dict
from .pipeline_lessons import Answers, search_with_lessons
from .pipeline_naming import Naming
from .pipeline_notices import SkygroundWarning
from .pipeline_predictors import Predictor, fixed_class_predictor, lesson_predictor, prompt_predictor
from .runtime_grouping import Job
from .runtime_overlap import fetch_later
from .scene_detections import Detections
from .scene_resuming import TileStore, remembering
from .scene_scaling import InputSize, choose_scale
from .scene_scanning import Detect, Scanner, Share, Tile, TileResult
from .scene_small_objects import SmallObjects
from .scene_tile_reader import Answer, TileReader, check_limits
from .text_labelling import PromptLabelling, VocabularyLabelling
from .text_prompts import check_labels
from .text_vocabulary import ANY_OBJECT

# For long jobs. A pipeline that runs this one gets them from the commands by listing them, and passes them on.
JOB_OPTIONS = ("on_progress", "tile_store", "share")


class DetectionPipeline(ScenePipeline):
    text_argument = "candidate_labels"
    cpu_batch_size, gpu_batch_size = 1, 8  # tiles
    mixes_texts = False
    capacity_setting = "num_queries"
    model_options = ("threshold", "top_k", "scale", "whole_size", "nms_threshold", "batch_size", *JOB_OPTIONS)

    def __call__(self, image: Any, candidate_labels: Any = None, **options: Any) -> Any:
        """For each image a list of {"score", "label", "box"}, best first. A label is one of the caller's strings."""
        return self.run(image, options.pop("text_queries", candidate_labels), **options)

    def check_text(self, text: Any) -> list[str]:
        return check_labels(text)

    def _forward_in_memory(self, group: list[Job], settings: dict[str, Any]) -> Answers:
        if not getattr(self.model.config, "lessons", None):
            return super()._forward_in_memory(group, settings)

        def scan(number: int | None, jobs: list[Job], own_settings: dict[str, Any]) -> Answers:
            pipeline = self
            if number is not None:
                pipeline = copy.copy(self)
                pipeline.model = self.model.lessons[number]
            answers = ScenePipeline._forward_in_memory(pipeline, jobs, own_settings)
            settings["batch_size"] = own_settings["batch_size"]  # it may have been halved
            return answers

        return search_with_lessons(scan, self.model.config, group, settings)

    def _forward(
        self,
        jobs: list[Job],
        batch_size: int,
        threshold: float | None = None,
        top_k: int | None = None,
        scale: float | None = None,
        whole_size: int | None = None,
        nms_threshold: float | None = None,
        on_progress: Callable[[int, int], None] | None = None,
        tile_store: TileStore | None = None,
        share: Share | None = None,
    ) -> list[tuple[Detections, list[str]]]:
        config = self.model.config
        threshold = config.threshold if threshold is None else threshold
        check_limits(threshold, top_k)
        if nms_threshold is not None and not 0 <= nms_threshold <= 1:
            raise ValueError(f"nms_threshold must be from 0 to 1, not {nms_threshold}")

        def report(done: int, known: int) -> None:
            self.model.expect_passes((known - done + known * jobs[-1].following // len(jobs)) // batch_size)
            if on_progress:
                on_progress(done, known)

        sources, labels = [job.source for job in jobs], jobs[0].text
        questions = self._questions(labels)
        labelling = self._labelling(labels, any(question.among == ANY_OBJECT for question in questions.values()))
        overlap = config.nms_threshold if nms_threshold is None else nms_threshold
        reader = TileReader(labelling, threshold, overlap, config, getattr(config, self.capacity_setting))
        detect: Detect = partial(self._detect_tiles, self._predictor(labelling.prompt), reader)
        if tile_store is not None:
            detect = remembering(detect, tile_store, repr((labelling.labels, threshold, overlap, bool(questions))))
        sought = labelling.sought([question.among for question in questions.values()])
        small = SmallObjects(config.small_object_size, sought) if config.small_object_size else None
        scanner = Scanner(detect, config.tile_size, config.tile_overlap, batch_size, report, share, small)
        if whole_size is not None:
            by_source = scanner.glance(sources, whole_size)
        else:
            # Our own training never resizes as the processor does, so that is only for converted weights.
            input_size = None if config.trained_labels else InputSize.of(self.processor.image_processor)
            known = (config.ground_resolutions, input_size, getattr(config, "lesson_scale", 1.0))
            scales = [choose_scale(source, *known) if scale is None else scale for source in sources]
            by_source = scanner.scan(sources, scales, input_size)
        places = {place: questions[label] for place, label in enumerate(labelling.labels) if label in questions}
        answers = []
        for source, found in zip(sources, by_source, strict=True):
            by_name = self.naming.namer.name(source, reader.calibrated(found), places, threshold) if places else None
            answers.append((reader.answer(found, by_name)[:top_k], labelling.labels))
        return answers

    def postprocess(self, outputs: tuple[Detections, list[str]]) -> list[dict[str, Any]]:
        found, labels = outputs
        rows = zip(found.scores.tolist(), found.labels.tolist(), found.boxes.tolist(), strict=True)
        return [{"score": score, "label": labels[label], "box": box_dict(box)} for score, label, box in rows]

    def text_notices(self, texts: Sequence[str]) -> list[SkygroundWarning]:
        if not (self.naming.is_offered and (untrained := self.untrained(texts))):
            return super().text_notices(texts)
        trained = [text for text in texts if text not in untrained]
        return [self.naming.notice(untrained), *super().text_notices(trained)]

    @cached_property
    def naming(self) -> Naming:
        return Naming(self.model.config, self.device)

    def _questions(self, labels: list[str]) -> dict[str, Question]:
        """The labels that the image-text model answers. If it cannot be had, the trained ones are still searched."""
        untrained = self.untrained(labels) if self.naming.is_offered else []
        if not untrained:
            return {}
        if failure := self.naming.load():
            if len(untrained) == len(labels):
                raise OSError(failure)
            return {}
        vocabulary = own_vocabulary(self.model.config)
        return {label: question_for(label, vocabulary) for label in untrained}

    def _labelling(self, labels: list[str], needs_proposals: bool = False) -> PromptLabelling:
        vocabulary = own_vocabulary(self.model.config)
        if getattr(self.model.config, "full_prompt", False) and vocabulary.classes:
            return VocabularyLabelling(labels, vocabulary, needs_proposals)
        return PromptLabelling(sorted(labels), vocabulary)

    def _predictor(self, labels: list[str]) -> Predictor:
        if self.model.config.prompt_label_ids:
            return lesson_predictor(self.model, labels)
        return prompt_predictor(self.model, self.processor.tokenizer, labels, self.predictors)

    def _detect_tiles(self, predict: Predictor, reader: TileReader, tiles: list[Tile]) -> Iterator[TileResult]:
        """Starts the model. Nothing waits for it until the results are iterated."""
        size = tiles[0].padded_size
        answers = list(predict(self.pixel_values([tile.pixels for tile in tiles], size)))
        fetches = [fetch_later(answer.label_logits, answer.pred_boxes) for answer in answers]

        def results() -> Iterator[TileResult]:
            fetched = [Answer._make([*fetch(), answer.columns]) for fetch, answer in zip(fetches, answers, strict=True)]
            for answer in fetched:
                self.check_scores(answer.label_logits)
            for row in range(len(tiles)):
                yield reader.read(fetched, row, size)

        return results()


class FixedClassPipeline(DetectionPipeline):
    """The same path for the pre-training detector, whose labels must be among its classes."""

    capacity_setting = "num_proposals"

    def _predictor(self, labels: list[str]) -> Predictor:
        return fixed_class_predictor(self.model, labels)
