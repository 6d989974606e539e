"""How far half precision moves the bundled checkpoints' scores."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import skyground
from skyground.data.builder import load_labelled
from skyground.data.expressions import describe
from skyground.evaluation import scoring
from skyground.hub.loading import DETECTION, GROUNDING

PRODUCTS = ("addmm", "_addmm_activation", "bmm", "mm", "convolution", "linear", "matmul", "einsum", "conv2d")


class WideProducts(TorchDispatchMode):
    """Half-precision products as a GPU does them: summed in float32, then rounded. Most CPUs' own are very slow."""

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        dtypes = {leaf.dtype for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)}
        if operator.__name__.partition(".")[0] not in PRODUCTS or not dtypes <= {torch.float16, torch.bfloat16}:
            return operator(*arguments, **(keywords or {}))
        return operator(*tree_map_only(torch.Tensor, torch.Tensor.float, arguments), **(keywords or {})).to(*dtypes)


def main(
    root: Annotated[Path, typer.Argument(help="NWPU VHR-10, with expressions_test.jsonl for the test split.")],
    split: str = "test",
    dtypes: str = "float32,float16,bfloat16",
) -> None:
    """On a GPU this scores the whole fast path. On a CPU it scores the rounding alone."""
    boxes = load_labelled("nwpu", root, split)
    sentences = load_labelled("expressions", root, split) if split == "test" else describe(boxes, 8, 0)
    for dtype in dtypes.split(","):
        detector = skyground.pipeline(DETECTION, dtype=getattr(torch, dtype))
        grounder = skyground.pipeline(GROUNDING, "fr-chagavlf-nano", dtype=getattr(torch, dtype))
        with WideProducts() if detector.device.type == "cpu" and dtype != "float32" else nullcontext():
            predictions, grounded = (
                scoring.predict_boxes(detector, boxes),
                scoring.score_expressions(grounder, sentences),
            )
        scores = {**scoring.score_boxes(predictions, scoring.references_of(boxes), detector.model.config), **grounded}
        print(dtype, *(f"{name} {scores[name]:.2f}" for name in ("mAP", "mAP50", "Pr@0.5", "meanIoU")), flush=True)


if __name__ == "__main__":
    typer.run(main)
