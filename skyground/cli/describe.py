"""`skyground describe`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from skyground.cli.options import Dataset, Root, Seed, Split
from skyground.files import OutputKind, check_output


def _are_all_generated(path: Path) -> bool:
    with path.open(encoding="utf-8") as file:
        return all(json.loads(line)["origin"] == "rule-generated" for line in file)


EXPRESSIONS = OutputKind("a file of rule-generated expressions", _are_all_generated)


def describe(
    dataset: Dataset,
    out: Annotated[Path, Option(help="The .jsonl file to write.")],
    root: Root = Path(),
    split: Split = "train",
    per_image: Annotated[int, Option(min=1, help="The most expressions for one image.")] = 4,
    seed: Seed = 0,
    held_out: Annotated[
        bool, Option("--held-out", help="The same facts in wordings that training never uses.")
    ] = False,
) -> None:
    """Write rule-generated referring expressions for a detection dataset."""
    from skyground.console import notice
    from skyground.data import builder, expressions

    if out.suffix.lower() != ".jsonl":
        raise ValueError(f"{out}: the output's name must end in .jsonl")
    data = builder.load_labelled(dataset, root, split)
    check_output(out, data.label_files, EXPRESSIONS)
    data.check_images()
    described = expressions.describe(data, per_image, seed, held_out)
    expressions.write_expressions(described, out)
    notice(f"wrote {sum(map(len, described.rows['texts'])):,} rule-generated expressions to {out}")
