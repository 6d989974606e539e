"""`skyground rewrite`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from skyground.cli.options import Seed


def rewrite(
    root: Annotated[Path, Option(help="DIOR-RSVG's folder. The rewrites are added to it.")],
    model: Annotated[str, Option(help="A vision-language model's Hub id. The images are sent to it.")],
    base_url: Annotated[
        str | None, Option(help="Your own OpenAI-compatible server, in place of the Hub's providers.")
    ] = None,
    images: Annotated[int, Option(min=1, help="How many images to sample.")] = 5202,
    seed: Seed = 0,
) -> None:
    """Build a DIOR-RSVG-C: longer, model-written captions. Run it again to resume."""
    from skyground.console import notice
    from skyground.data.rewriting import rewrite_captions

    kept, dropped = rewrite_captions(root, model, base_url, images, seed)
    notice(f"added {kept:,} model-written captions and dropped {dropped:,}")
