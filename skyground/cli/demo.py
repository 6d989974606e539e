"""`skyground demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option


def demo(out: Annotated[Path, Option(help="Where to write.")] = Path("skyground-demo")) -> None:
    """Draw a synthetic scene and run both bundled models on it."""
    from skyground.cli.results import counts_table
    from skyground.console import notice
    from skyground.demo import run_demo

    print(counts_table(run_demo(out)))
    notice(f"wrote {out / 'detections.png'} and {out / 'grounding.png'}, each with its .json")
