"""Random expansions of the templates in conditions.yaml and sentences.yaml."""

import random
import re
from collections import Counter
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

Template = str | list[str]
INNERMOST_CHOICE = re.compile(r"\(([^()]*)\)")
MACRO = re.compile(r"<([a-z ]+)>")
FILES = ("conditions.yaml", "sentences.yaml")


def _text(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def grammar() -> dict[str, Any]:
    conditions, sentences = (yaml.safe_load(_text(name)) for name in FILES)
    return {**conditions, **sentences, "macros": conditions["macros"] | sentences["macros"]}


def entries(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(",")]


def common_words() -> list[str]:
    """The templates' words, the commonest first."""
    lines = (line for name in FILES for line in _text(name).splitlines() if not line.lstrip().startswith("#"))
    return [word for word, _ in Counter(re.findall("[a-z]{3,}", " ".join(lines))).most_common()]


def expand(template: Template, rng: random.Random, forms: Mapping[str, Template] | None = None) -> str:
    """One of the things that a template can say. `forms` are further macros."""
    text, count = template if isinstance(template, str) else rng.choice(template), 1
    while count:
        text, count = INNERMOST_CHOICE.subn(lambda found: rng.choice(found[1].split("|")), text)

    def fill(found: re.Match[str]) -> str:
        return expand(forms[found[1]] if forms and found[1] in forms else grammar()["macros"][found[1]], rng, forms)

    return " ".join(MACRO.sub(fill, rng.choice(text.split("|"))).split())
