"""Which files of modeling/ and processing/ may import which."""

import ast

import pytest
from helpers import REPOSITORY

SPEED = ("runtime_", "kernel_")
JOINTS = {"__init__", "modeling_base"}  # where the runtime is applied to the models


def imports_by_file(folder):
    """A sibling's name starts with a dot."""

    def names(path):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield "." * node.level + (node.module or "")
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)

    return {path.stem: set(names(path)) for path in (REPOSITORY / folder).glob("*.py")}


@pytest.mark.parametrize("folder", ["modeling", "processing"])
def test_a_folder_imports_only_libraries_and_its_own_files(folder):
    """So processing/ never imports modeling/, and each works flat inside a Hub repository."""
    imports = imports_by_file(folder)
    for file, names in imports.items():
        assert {name[1:] for name in names if name.startswith(".")} <= imports.keys(), file
        assert not {name.partition(".")[0] for name in names} & {"skyground", "modeling", "processing"}, file


def test_equations_import_nothing_of_the_runtime():
    imports = imports_by_file("modeling")
    users = {file for file, names in imports.items() if any(name.lstrip(".").startswith(SPEED) for name in names)}
    assert {file for file in users if not file.startswith(SPEED)} == JOINTS
    assert all(
        file.startswith(("__init__", "modeling_")) for file, names in imports.items() if ".modeling_base" in names
    )


@pytest.mark.parametrize(("family", "others"), [("common_", (".dino_", ".fr_")), ("dino_", ".fr_"), ("fr_", ".dino_")])
def test_the_families_share_only_the_common_files(family, others):
    own = [names for file, names in imports_by_file("modeling").items() if file.startswith(family)]
    assert own and not [name for names in own for name in names if name.startswith(others)]
