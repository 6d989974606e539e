"""The `visual-grounding` pipeline: a sentence in, one box out."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .image_pixels import PixelSource
from .pipeline_base import ScenePipeline, box_dict, texts_of
from .pipeline_notices import IgnoredWordWarning, LowScoreWarning, Row, SkygroundWarning
from .pipeline_protocols import Grounder
from .runtime_grouping import Job, Text
from .runtime_overlap import fetch_later, one_behind, read_ahead
from .text_prompts import check_expressions, spoken

TRUSTED_REDUCTION = 4
LENGTH_STEP = 8  # on a GPU sentences are padded to a multiple, so that few graphs serve all lengths

# Rule-generated expressions speak of class, place and size, and of none of these.
UNTAUGHT_WORDS = re.compile(
    r"\b(?:red|orange|yellow|green|blue|purple|pink|brown|black|white|gr[ae]y|silver|gold(?:en)?|beige|cyan"
    r"|(?:dark|bright|light)(?:er|est)?"
    r"|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf)th|(?!1st)\d+(?:st|nd|rd|th)|last"
    r"|not|without|except|\w+n['’]t)\b"
)

Item = TypeVar("Item")
Rows = Row | Sequence[Row | list[Row]]  # one image's, nested as the caller's text and `top_k` ask


class Question(NamedTuple):
    image: int  # its place in the encoded batch
    source: PixelSource
    text: str


class Answer(NamedTuple):
    result: Rows
    notices: list[SkygroundWarning]


def named_class(text: str, trained_labels: dict[str, list[str]] | None) -> str | None:
    """The first trained class that a sentence mentions, by any of its wordings."""
    names = {wording: name for name, wordings in (trained_labels or {}).items() for wording in wordings}
    found = _any_of(tuple(names)).search(spoken(text)) if names else None
    return names[found[1]] if found else None


def ignored_words(text: str, trained_labels: dict[str, list[str]] | None) -> list[str]:
    """A sentence's colours, ordinals and negations, unless they are part of a trained class's name."""
    wordings = tuple(wording for options in (trained_labels or {}).values() for wording in options)
    rest = _any_of(wordings).sub(" ", spoken(text)) if wordings else spoken(text)
    return list(dict.fromkeys(UNTAUGHT_WORDS.findall(rest)))


@lru_cache(maxsize=4)
def _any_of(wordings: tuple[str, ...]) -> re.Pattern[str]:
    longest_first = "|".join(map(re.escape, sorted(wordings, key=len, reverse=True)))
    return re.compile(rf"\b({longest_first})\b")


class GroundingPipeline(ScenePipeline):
    model: Grounder
    text_argument = "text"
    cpu_batch_size, gpu_batch_size = 4, 8  # images, and expressions
    mixes_texts = True
    model_options = ("top_k", "threshold", "heat_maps", "batch_size")
    untrained_words = "no trained class is named in"

    def __call__(self, image: object, text: str | Sequence[str | Sequence[str]] | None = None, **options: Any) -> Any:
        """One {"score", "text", "label", "box"} for a sentence, and a list for a list. With `top_k`, each is a list.

        `label` is the trained class that the sentence names, or else the sentence. An unsure answer has a `doubt` too.
        """
        return self.run(image, text, **options)

    def check_text(self, text: Text) -> Text:
        expressions = check_expressions(text)
        return text if isinstance(text, str) else expressions

    def untrained(self, texts: Sequence[str]) -> list[str]:
        classes = self.model.config.trained_labels
        return [text for text in texts if classes and named_class(text, classes) is None]

    def text_notices(self, texts: Sequence[str]) -> list[SkygroundWarning]:
        notices = super().text_notices(texts)
        for text in texts:
            if words := ignored_words(text, self.model.config.trained_labels):
                reason = "a model that was trained on rule-generated expressions goes by class, place and size alone"
                message = f"{', '.join(map(repr, words))} in {text!r} may be ignored: {reason}"
                notices.append(IgnoredWordWarning(message, [text]))
        return notices

    def _forward(
        self,
        jobs: list[Job],
        batch_size: int,
        top_k: int | None = None,
        threshold: float | None = None,
        heat_maps: bool = False,
    ) -> list[Answer]:
        config, answers = self.model.config, []
        for questions, fetch in one_behind(self._ask(jobs, batch_size, heat_maps)):
            scores, pred_boxes, *maps = fetch()
            self.check_scores(scores)
            best = self.processor.post_process_visual_grounding(
                SimpleNamespace(scores=scores, pred_boxes=pred_boxes),
                [(question.source.height, question.source.width) for question in questions],
                1 if top_k is None else top_k,
                config.nms_threshold,
            )
            for row, (question, found) in enumerate(zip(questions, best, strict=True)):
                answers.append(self._rows(question.text, found))
                if heat_maps:
                    own = [level[row].numpy() for level in maps]
                    count = len(maps) // 2
                    answers[-1][0].update(feature_maps=own[:count], objectness_maps=own[count:])
        remaining = iter(answers)
        least = config.threshold if threshold is None else threshold
        return [_for_job(job, list(islice(remaining, len(texts_of(job)))), top_k, least) for job in jobs]

    def _ask(
        self, jobs: list[Job], batch_size: int, heat_maps: bool
    ) -> Iterator[tuple[list[Question], Callable[[], list[Tensor]]]]:
        """Start the model on one batch of expressions after another. Each image is encoded once."""
        size = (self.processor.image_processor.size["height"], self.processor.image_processor.size["width"])
        images = read_ahead(lambda job: _read_whole(job.source, size), jobs, 2 * batch_size)
        self.model.expect_passes(jobs[0].following // batch_size)
        for some in _batched(jobs, batch_size):
            pixels = self.pixel_values(list(islice(images, len(some))), size)
            asked = [Question(row, job.source, text) for row, job in enumerate(some) for text in texts_of(job)]
            levels = self.model.encode_images(pixels) if len(asked) > batch_size else None
            for questions in _batched(asked, batch_size):
                input_ids, mask, image_ids = self._tokenize(questions)
                output = self.model(
                    pixels, input_ids, mask, image_ids, output_heat_maps=heat_maps, image_features=levels
                )
                maps = [*output.feature_maps, *output.objectness_maps] if heat_maps else []
                yield questions, fetch_later(output.scores, output.pred_boxes, *maps)

    def _tokenize(self, questions: list[Question]) -> list[Tensor]:
        tokens = self.processor(text=[question.text for question in questions])
        is_gpu = self.device.type == "cuda"
        spare = -tokens["input_ids"].shape[1] % LENGTH_STEP if is_gpu else 0
        padded = [functional.pad(tokens[name], (0, spare)) for name in ("input_ids", "attention_mask")]
        image_ids = torch.tensor([question.image for question in questions])
        return [tensor.to(self.device, non_blocking=is_gpu) for tensor in (*padded, image_ids)]

    def _rows(self, text: str, found: dict[str, Tensor]) -> list[Row]:
        label = named_class(text, self.model.config.trained_labels) or text
        boxes = found["boxes"].tolist()
        return [
            {"score": score, "text": text, "label": label, "box": box_dict(box)}
            for score, box in zip(found["scores"].tolist(), boxes, strict=True)
        ]

    def postprocess(self, outputs: Answer) -> Rows:
        return outputs.result

    def result_notices(self, outputs: Answer) -> list[SkygroundWarning]:
        return outputs.notices


def _batched(items: list[Item], size: int) -> list[list[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def _read_whole(source: PixelSource, size: tuple[int, int]) -> np.ndarray:
    image = source.read_resized((0, 0, source.width, source.height), size[::-1])
    if (reduction := max(source.height / size[0], source.width / size[1])) > TRUSTED_REDUCTION:
        source.note(
            f"seen whole at 1/{reduction:.0f} of its size, so small objects are lost; the default model sees all of it"
        )
    return np.asarray(image)


def _for_job(job: Job, answers: list[list[Row]], top_k: int | None, least: float) -> Answer:
    notices: list[SkygroundWarning] = []
    for best, *others in answers:
        if best["score"] < least:
            message = f"the best box for {best['text']!r} scores {best['score']:.2f}, too low to trust"
            notices.append(LowScoreWarning(f"{message} (under {least:.2f})", [best["text"]]))
        for row in others:
            if row["score"] < least:
                row["doubt"] = LowScoreWarning.doubt
    shaped = [rows[0] if top_k is None else rows for rows in answers]
    return Answer(shaped[0] if isinstance(job.text, str) else shaped, notices)
