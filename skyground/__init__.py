"""Find things in aerial and satellite imagery by naming or describing them."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_PACKAGE = Path(__file__).parent


class _CheckoutFinder:
    """In a checkout, these subpackages stand beside this package rather than inside it."""

    names = [f"skyground.{name}" for name in ("checkpoints", "configs", "model_cards", "modeling", "processing")]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(_PACKAGE.parent)]) if name in self.names else None


def _is_the_command() -> bool:
    """Whether this process is `skyground ...` or `python -m skyground ...`."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # while Python is still looking for the module to run
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m") == "skyground"
    return Path(program).name in ("skyground", "skyground.exe")


if not (_PACKAGE / "modeling").is_dir():
    sys.meta_path.insert(0, _CheckoutFinder())

# The command imports these once its arguments are parsed, since torch and transformers take seconds.
if not _is_the_command():
    from skyground.api import *  # noqa: F403
    from skyground.api import __all__ as __all__
