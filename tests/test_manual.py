"""The manual names every command, option, Python name and recipe key, and its links lead somewhere."""

import re

import pytest
import typer
from helpers import REPOSITORY
from pydantic import BaseModel

import skyground
from skyground.cli import app
from skyground.training import recipe

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])


def read(path):
    return (REPOSITORY / path).read_text(encoding="utf-8")


def prose(path):
    return re.sub(r"```.*?```", "", read(path), flags=re.DOTALL)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def unnamed(names, text):
    """Those of `names` that stand in no code span of the text."""
    words = {word for span in re.findall(r"`([^`]+)`", text) for word in re.findall(r"[\w-]+", span)}
    return sorted(set(names) - words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_reference_names_every_command_and_option():
    commands = typer.main.get_command(app).commands
    options = [
        option
        for command in commands.values()
        for parameter in command.params
        for option in (*parameter.opts, *parameter.secondary_opts)
        if option.startswith("--")
    ]
    assert commands.keys() <= set(anchors("docs/reference.md"))
    assert options and unnamed(options, prose("docs/reference.md")) == []


def test_the_reference_names_the_whole_python_interface():
    assert unnamed(skyground.__all__, prose("docs/reference.md")) == []


def test_the_training_page_names_every_key():
    sections = [kind for kind in vars(recipe).values() if isinstance(kind, type) and BaseModel in kind.__mro__[1:]]
    keys = [key for section in sections for key in section.model_fields]
    assert keys and unnamed(keys, prose("docs/training.md").partition("\n## Keys")[2]) == []
