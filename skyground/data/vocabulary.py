"""Class names as natural prompts, and other words for them."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from skyground.processing import spoken

TEMPLATES = ("a {}", "the {}", "{} seen from above", "aerial view of {}", "satellite image of {}", "all {}")


@cache
def _vocabulary() -> dict[str, Any]:
    return yaml.safe_load(files(__package__).joinpath("vocabulary.yaml").read_text(encoding="utf-8"))


def _entries(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(",")]


@cache
def natural_name(name: str) -> str:
    """A dataset's class name as words, the same in every dataset: DOTA's "plane" is "airplane"."""
    words = spoken(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name))
    return _vocabulary()["dataset_names"].get(words, words)


def plural(name: str) -> str:
    if name.endswith(("craft", "s")) and not name.endswith(("ss", "us")):
        return name
    if name.endswith(("s", "x", "ch", "sh")):
        return f"{name}es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", name) + "s"


def named_classes() -> list[str]:
    """The classes that have synonyms."""
    return list(_vocabulary()["synonyms"])


def singular_wordings(name: str) -> list[str]:
    synonyms = _vocabulary()["synonyms"].get(name)
    return [name, *(_entries(synonyms) if synonyms else [])]


def wordings(name: str) -> list[str]:
    """The name, its synonyms, and their plurals."""
    singulars = singular_wordings(name)
    return list(dict.fromkeys([*singulars, *map(plural, singulars)]))


def other_things() -> list[str]:
    """Labels to ask for in training where the right answer is nothing."""
    return _entries(_vocabulary()["other_things"])
