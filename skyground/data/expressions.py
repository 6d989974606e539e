"""Rule-generated referring expressions: facts about an image's boxes, put into varied words."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import yaml

from skyground.data.facts import Fact, find_facts
from skyground.data.labelled_set import BOX_COLUMNS, GROUNDING_FEATURES, LabelledSet
from skyground.data.vocabulary import singular_wordings
from skyground.files import replacing
from skyground.processing import image_size

KIND_WEIGHTS = {"class": 1.0, "position": 3.0, "extreme": 4.0, "size": 1.0, "relation": 1.0}


@cache
def _phrasing() -> dict[str, Any]:
    return yaml.safe_load(files(__package__).joinpath("phrasing.yaml").read_text(encoding="utf-8"))


def is_held_out(template: str) -> bool:
    """Whether a lower-case template, with N for its noun and L for a landmark, has a wording kept from training."""
    return _held_out_wordings().search(template) is not None


@cache
def _held_out_wordings() -> re.Pattern[str]:
    entries = _phrasing().values()
    pairs = [pair for entry in entries for pair in (entry.values() if isinstance(entry, dict) else [entry])]
    wordings = {wording for trained, held_out in pairs for wording in {*held_out.split("|")} - {*trained.split("|")}}
    cores = (wording.removeprefix("the ").replace("{}", "").replace("I am", "i am").strip() for wording in wordings)
    return re.compile(rf"\b({'|'.join(sorted(cores))})\b")


def choose_facts(labels: Sequence[str], boxes: np.ndarray, count: int, rng: np.random.Generator) -> list[Fact]:
    """Up to `count` different facts. Kinds come up by their weights, however many facts each has."""
    facts = find_facts(labels, boxes)
    if not facts:
        return []
    kinds = [fact.kind for fact in facts]
    weights = np.array([KIND_WEIGHTS[kind] / kinds.count(kind) for kind in kinds])
    return [facts[index] for index in rng.choice(len(facts), min(count, len(facts)), False, weights / weights.sum())]


def put_in_words(fact: Fact, labels: Sequence[str], rng: np.random.Generator, held_out: bool = False) -> str:
    """`held_out` uses wordings that training never does."""
    phrasing = _phrasing()

    def pick(pair: Sequence[str]) -> str:
        options = pair[held_out].split("|")
        return options[rng.integers(len(options))]

    def phrase(fact: Fact) -> str:
        template = pick(phrasing["class"] if fact.kind == "class" else phrasing[fact.kind][fact.detail])
        if fact.kind in ("position", "relation"):
            template = pick(phrasing["placed"]).format(template)
        # A synonym that is also another box's name would make the sentence true of that box too.
        own, others = labels[fact.target], set(labels)
        synonyms = [name for name in singular_wordings(own) if name not in others] or [own]
        name = own if rng.random() < 0.55 else synonyms[rng.integers(len(synonyms))]
        template = template.replace("a N", "an N") if name[0] in "aeiou" else template
        return re.sub(r"\b[NL]\b", lambda found: name if found[0] == "N" else landmark(fact), template)

    def landmark(fact: Fact) -> str:
        assert fact.landmark is not None
        place = f" {pick(phrasing['position'][fact.landmark.detail])}" if fact.landmark.detail else ""
        return f"the {labels[fact.landmark.target]}{place}"

    text = pick(phrasing["frame"]).format(phrase(fact))
    return (text[0].upper() + text[1:] if rng.random() < 0.5 else text) + ("." if rng.random() < 0.25 else "")


def describe(data: LabelledSet, per_image: int, seed: int = 0, held_out: bool = False) -> LabelledSet:
    """A grounding set from a detection set. The facts depend on the seed alone, so two wordings can be compared."""
    if data.has_texts:
        raise ValueError("this dataset has expressions already; describe needs one with every object labelled")
    rows = []
    for index, row in enumerate(data.rows):
        if not row["labels"]:
            continue
        rng, extent = np.random.default_rng([seed, index]), np.tile(image_size(Path(row["image"])), 2)
        boxes = np.array(row["boxes"])
        if facts := choose_facts(row["labels"], boxes / extent, per_image, rng):
            chosen = {name: [row[name][fact.target] for fact in facts] for name in BOX_COLUMNS}
            texts = [put_in_words(fact, row["labels"], rng, held_out) for fact in facts]
            kinds = [fact.kind for fact in facts]
            rows.append({"image": row["image"], "gsd": row["gsd"], **chosen, "texts": texts, "kinds": kinds})
    if not rows:
        raise ValueError("no box in this split can be told apart from the others by rule")
    return replace(data, rows=datasets.Dataset.from_list(rows, GROUNDING_FEATURES))


def write_expressions(data: LabelledSet, path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for row in data.rows:
            image = Path(os.path.relpath(row["image"], path.resolve().parent)).as_posix()
            for text, box, label, kind in zip(row["texts"], row["boxes"], row["labels"], row["kinds"], strict=True):
                line = {
                    "image": image,
                    "text": text,
                    "box": box,
                    "label": label,
                    "kind": kind,
                    "origin": "rule-generated",
                }
                file.write(json.dumps(line, ensure_ascii=False) + "\n")
