"""`skyground convert`, `export` and `push`: three ways to a Hub folder."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from skyground.cli.options import Model

Folder = Annotated[Path, Option(help="A new or empty folder.")]


def convert(
    source: Annotated[str, Argument(help="A Grounding DINO or MM-Grounding-DINO folder or Hub id.")], out: Folder
) -> None:
    """Turn Grounding DINO into an RS-DINO that computes the same function."""
    export(source, out)


def export(
    model: Model,
    out: Folder,
    onnx: Annotated[bool, Option("--onnx", help="Also write model.onnx, with the prompt as an input.")] = False,
    external_text_encoder: Annotated[
        str | None,
        Option(help="Store float16 weights without code, and name this Hub id in place of the text encoder."),
    ] = None,
) -> None:
    """Write a complete Hub folder, which works offline and without skyground."""
    from skyground.console import notice
    from skyground.hub import export as folders

    folders.export(model, out, external_text_encoder, onnx)
    notice(f"wrote {out}" + (f", with the graph in {out / folders.ONNX_FILE}" if onnx else ""))


def push(
    repo_id: str,
    model: Model,
    public: Annotated[bool, Option("--public", help="Repositories are private without this.")] = False,
) -> None:
    """Upload weights, code, processor and card to the Hub in one commit."""
    from skyground.hub import export as folders

    print(folders.push(model, repo_id, public))
