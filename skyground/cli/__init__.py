"""The `skyground` command. Results go to standard output; progress and notices to standard error.

Each command imports what it needs when it runs, so that help and mistyped options never wait for torch.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from typing import NoReturn, ParamSpec

import typer

from skyground.cli import demo, describe, detect, evaluate, ground, hub, rewrite, serve, teach, train
from skyground.text import printable

Parameters = ParamSpec("Parameters")
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "detect": detect.detect,
    "ground": ground.ground,
    "teach": teach.teach,
    "train": train.train,
    "eval": evaluate.evaluate,
    "describe": describe.describe,
    "rewrite": rewrite.rewrite,
    "convert": hub.convert,
    "export": hub.export,
    "push": hub.push,
    "app": serve.serve,
}
USERS_MISTAKES = (OSError, ValueError, FloatingPointError, ModuleNotFoundError)
UsageError = typer.BadParameter.__bases__[0]  # typer does not export it, and some of its versions have their own click


def _with_libraries(command: Callable[Parameters, None]) -> Callable[Parameters, None]:
    @wraps(command)
    def run(*arguments: Parameters.args, **options: Parameters.kwargs) -> None:
        os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
        import_module("skyground.api")  # registers the Auto classes
        import transformers

        from skyground.sharing import disband

        gc.freeze()  # what is imported lasts, and searching it for garbage costs a second
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        command(*arguments, **options)
        sys.stdout.flush()  # so that a full disk is reported like any other error
        disband()

    return run


app = typer.Typer(
    help="Find things in aerial and satellite imagery by naming or describing them.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name, _command in COMMANDS.items():
    app.command(_name)(_with_libraries(_command))


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """A user's mistake gets one line and no traceback, unless SKYGROUND_DEBUG is set."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that scratch files are removed
    if not (sys.argv[1:] if arguments is None else arguments):
        arguments = ["--help"]
    try:
        sys.exit(app(arguments, prog_name="skyground", standalone_mode=False))
    except UsageError as error:  # type: ignore[misc]
        _fail(error.format_message())  # type: ignore[attr-defined]
    except USERS_MISTAKES as error:
        if os.environ.get("SKYGROUND_DEBUG"):
            raise
        _fail(str(error))


def _fail(message: str) -> NoReturn:
    print("error:", printable(" ".join(message.splitlines())), file=sys.stderr)
    sys.exit(1)
