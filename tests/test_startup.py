"""What importing the package, and starting the command, loads."""

import importlib
import subprocess
import sys
import tomllib

import pytest
from helpers import REPOSITORY

import skyground

AS_THE_SCRIPT = "import sys; sys.argv[0] = 'bin/skyground'; from skyground.cli import main; main()"


@pytest.mark.parametrize(
    ("arguments", "status", "answer"),
    [
        (["-m", "skyground", "--help"], 0, "Commands:"),
        (["-c", AS_THE_SCRIPT, "detect", "a.tif", "--lables", "ship"], 1, "error: No such option"),
    ],
)
def test_help_and_mistyped_options_load_no_large_library(arguments, status, answer):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], cwd=REPOSITORY, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == status and answer in result.stdout + result.stderr
    assert "typer" in imported and not imported & {"torch", "transformers", "numpy"}


def test_no_arguments_give_the_help(run):
    status, out, _ = run()
    assert status == 0 and "detect" in out


@pytest.mark.parametrize("name", ["tests", "benchmarks", "docs", "train", "eval", "skyground"])
def test_a_checkouts_other_files_are_no_subpackages(name):
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module(f"skyground.{name}")


def test_the_wheel_lists_the_packages_of_a_checkout():
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    inside = [path.parent.relative_to(REPOSITORY) for path in REPOSITORY.glob("skyground/**/__init__.py")]
    assert set(listed) == {".".join(path.parts) for path in inside} | set(skyground._CheckoutFinder.names)
