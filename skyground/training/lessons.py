"""Turn a tuned copy of a detector into a lesson, and give lessons to a detector or take them from it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast

import torch

from skyground.data.vocabulary import plural
from skyground.modeling import RSDinoForObjectDetection, lesson_changes, lesson_config
from skyground.processing import ADDS, FINDS, WRONG_PREFIX, SkygroundProcessor, Vocabulary, tokenize_labels

Detector = RSDinoForObjectDetection
NOT_COPIED = ("text_encoder.", "lessons.")


def visual_weights(network: Detector) -> dict[str, torch.Tensor]:
    """Those that a detector and each of its lessons have alike."""
    return {name: tensor for name, tensor in network.state_dict().items() if not name.startswith(NOT_COPIED)}


def make_lesson(
    detector: Detector, processor: SkygroundProcessor, prompt: Sequence[str], changes: Mapping[str, Any]
) -> Detector:
    """A copy of the detector that is always asked for `prompt`: one label for each of its classes, in sort order."""
    with torch.no_grad():
        phrases = [processor(text=[[label]]).to(detector.device) for label in prompt]
        encoded = [detector.text_encoder(**tokens).tokens[0, : tokens["input_ids"].shape[1]] for tokens in phrases]
    # Each phrase attends to itself alone, so a prompt of any length can be put together from its phrases.
    features = torch.cat([encoded[0][:1], *(own[1:-1] for own in encoded), encoded[0][-1:]])
    label_ids = [
        place if token >= 0 else -1 for place, own in enumerate(phrases) for token in own["label_ids"][0, 1:-1]
    ]
    lesson = Detector(lesson_config(detector.config, {**changes, "prompt_label_ids": [-1, *label_ids, -1]}))
    lesson.load_state_dict({**visual_weights(detector), "text_encoder.network.weight": features})
    return lesson.to(detector.device).eval()


def as_lesson(tuned: Detector, processor: SkygroundProcessor, found: Collection[str]) -> Detector:
    """A fine-tuned detector as a lesson that answers for the classes in `found`."""
    config, vocabulary = tuned.config, Vocabulary.of(tuned.config)
    thresholds = {
        name: vocabulary.inherited(name, config.class_thresholds or {}, config.threshold) for name in vocabulary.classes
    }
    changes = {"class_thresholds": thresholds, "lesson_roles": dict.fromkeys(found, FINDS)}
    return make_lesson(tuned, processor, sorted(vocabulary.classes), changes)


def add_lesson(detector: Detector, processor: SkygroundProcessor, lesson: Detector) -> None:
    """Earlier lessons stop answering for the classes that this one finds."""
    config, found = detector.config, [name for name, role in _roles(lesson).items() if role == FINDS]
    for earlier in _lessons(detector):
        _silence(detector, earlier, found)
    known, wordings = config.trained_labels or {}, dict(lesson.config.trained_labels or {})
    taken = {wording for own in known.values() for wording in own}
    for name in wordings:
        # A new class gets its own name and plural, but no other word that already means something.
        free = [wording for wording in wordings[name] if wording not in taken or wording in (name, plural(name))]
        wordings[name] = known.get(name, free)
    lesson.config.trained_labels = wordings
    tokens = {name: tokenize_labels(processor.tokenizer, wordings[name] or [name]) for name in found}
    lesson.config.lesson_tokens = {name: [list(wording) for wording in own] for name, own in tokens.items()} or None
    # A checkpoint that lists no classes is taken to know them all, and that stays so.
    if known and (new := {name: wordings[name] for name in found if name not in known}):
        claimed = {wording for own in new.values() for wording in own}
        config.trained_labels = {name: [w for w in own if w not in claimed] for name, own in known.items()} | new
        config.taught_labels = [*(config.taught_labels or ()), *new]
    lesson.config.threshold = config.threshold  # its own lie in `class_thresholds`, and are rescaled to this
    detector.lessons.append(lesson.to(detector.device).requires_grad_(False).eval())
    _record(detector)


def withdraw(detector: Detector, name: str) -> None:
    """Undo the latest correction of a class."""
    for lesson in reversed(_lessons(detector)):
        if _roles(lesson).get(name) == ADDS or WRONG_PREFIX + name in _roles(lesson):
            _silence(detector, lesson, [name])
            _record(detector)
            return


def finder_of(detector: Detector, names: Collection[str]) -> Detector:
    """The lesson that finds the most of these classes, or else the detector itself."""
    counts = [sum(_roles(lesson).get(name) == FINDS for name in names) for lesson in _lessons(detector)]
    return _lessons(detector)[counts.index(max(counts))] if any(counts) else detector


def _lessons(detector: Detector) -> list[Detector]:
    return cast(list[Detector], list(detector.lessons))


def _roles(lesson: Detector) -> dict[str, str]:
    return lesson.config.lesson_roles or {}


def _silence(detector: Detector, lesson: Detector, names: Collection[str]) -> None:
    roles = {name: role for name, role in _roles(lesson).items() if name.removeprefix(WRONG_PREFIX) not in names}
    tokens = {name: own for name, own in (lesson.config.lesson_tokens or {}).items() if name in roles}
    lesson.config.update({"lesson_roles": roles, "lesson_tokens": tokens or None})
    if not roles:
        del detector.lessons[_lessons(detector).index(lesson)]


def _record(detector: Detector) -> None:
    detector.config.lessons = [lesson_changes(detector.config, lesson.config) for lesson in _lessons(detector)] or None
