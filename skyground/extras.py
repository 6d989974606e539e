"""Optional dependencies."""

from importlib.util import find_spec


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise ModuleNotFoundError(f'this needs {module}; in skyground\'s folder, run: pip install ".[{extra}]"')
