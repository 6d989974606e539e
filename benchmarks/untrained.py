"""How well untrained labels are answered. docs/untrained-labels.md has the figures.

python train.py rs-dino-nano-left-out
python benchmarks/untrained.py DATA --model runs/rs-dino-nano-left-out [--fit] [--tight-crops]
python benchmarks/untrained.py DATA --attributes test
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

import skyground
from skyground.data.builder import load_labelled
from skyground.evaluation.outcomes import THRESHOLDS, Outcomes, Predicted, Reference
from skyground.evaluation.scoring import LOWEST_SCORE, as_predicted
from skyground.processing import (
    ANY_OBJECT,
    DetectionPipeline,
    Framing,
    Namer,
    SkygroundWarning,
    encode_boxes,
    iou,
    open_image,
    question_for,
)

# The left-out run saw none of these classes. The first three fit the threshold, and the other four are the test.
FIT_SETS = {"tennis court": "nwpu", "ground track field": "nwpu", "bridge": "nwpu"}
TEST_SETS = {
    "swimming pool": "overhead/pools",
    "wind turbine": "overhead/turbines_naip",
    "baseball diamond": "nwpu",
    "storage tank": "nwpu",
}
FIT_ABSENT = ["zebra", "pizza", "piano", "castle", "ferris wheel", "cooling tower", "igloo", "submarine"]
TEST_ABSENT = [
    "giraffe",
    "banana",
    "sofa",
    "lighthouse",
    "pyramid",
    "roller coaster",
    "hot air balloon",
    "radio telescope",
]
FALSE_BOXES_ALLOWED = 0.25  # an image, for each absent label
TIGHT_CROPS = Framing(ideal=1.0, widest=1.0, smallest_side=1, most_windows=Namer.proposal_framing.most_windows)


def images_with(label: str, root: Path, split: str, count: int) -> list[dict[str, Any]]:
    data = load_labelled("nwpu" if root.name == "nwpu" else "coco", root, split, quiet=True)
    rows = [row for row in data.rows if label in row["labels"]]
    return rows[:: -(-len(rows) // count)]


def only(labels: list[str], found: Predicted) -> Predicted:
    rows = [row for row, label in enumerate(found["labels"]) if label in labels]
    return {
        "boxes": [found["boxes"][row] for row in rows],
        "labels": [found["labels"][row] for row in rows],
        "scores": [found["scores"][row] for row in rows],
    }


def reference_of(label: str, row: dict[str, Any]) -> Reference:
    boxes = [box for box, own in zip(row["boxes"], row["labels"], strict=True) if own == label]
    flags = [False] * len(boxes)
    return {"boxes": boxes, "labels": [label] * len(boxes), "difficult": flags, "points": flags, "gsd": None}


def score_classes(detector: DetectionPipeline, root: Path, is_fit: bool, count: int) -> None:
    sets, absent, split = (FIT_SETS, FIT_ABSENT, "train") if is_fit else (TEST_SETS, TEST_ABSENT, "test")
    config, by_class, false_boxes = detector.model.config, [], []
    if is_fit:
        config.naming_threshold = config.threshold  # which leaves the scores as they are
    for label, folder in sets.items():
        rows = images_with(label, root / folder, split, count)
        found = [as_predicted(detector(row["image"], [label, *absent], threshold=LOWEST_SCORE)) for row in rows]
        references = [reference_of(label, row) for row in rows]
        by_class.append(outcomes := Outcomes.judge([only([label], own) for own in found], references))
        false_boxes += [only(absent, own) for own in found]
        at = outcomes.at(config.threshold)
        print(f"{label}, {len(rows)} images: AP50 {outcomes.average_precision():.1f}, F1 {at['F1']:.1f}, ", end="")
        print(
            f"found {at['found']} of {at['labelled']}, proposals' recall {recall(detector, rows, references):.0f}",
            flush=True,
        )
    print(f"mean AP50: {np.mean([outcomes.average_precision() for outcomes in by_class]):.1f}")
    for label in absent:
        passed = sum(score >= config.threshold for own in false_boxes for score in only([label], own)["scores"])
        print(f"false boxes an image for {label!r}: {passed / len(false_boxes):.2f}")
    if is_fit:
        scores = np.concatenate([own["scores"] for own in false_boxes])
        is_allowed = (scores[:, None] >= THRESHOLDS).sum(0) <= FALSE_BOXES_ALLOWED * len(absent) * len(false_boxes)
        f1 = np.mean([[outcomes.at(value)["F1"] or 0 for value in THRESHOLDS] for outcomes in by_class], 0)
        print(f"naming_threshold: {THRESHOLDS[(f1 * is_allowed).argmax()]:.2f}")


def recall(detector: DetectionPipeline, rows: list[dict[str, Any]], references: list[Reference]) -> float:
    hits = []
    for row, reference in zip(rows, references, strict=True):
        proposals = as_predicted(detector(row["image"], [ANY_OBJECT], threshold=Namer.least_judged))["boxes"]
        hits += [iou(np.array(box), np.reshape(proposals, (-1, 4))).max(initial=0) >= 0.5 for box in reference["boxes"]]
    return 100 * float(np.mean(hits))


@torch.inference_mode()
def score_attributes(detector: DetectionPipeline, root: Path, part: str) -> Iterator[str]:
    """Given the true box, whether its own label scores best among its group's, and whether it passes by itself."""
    namer = detector.naming.namer

    @cache
    def images(dataset: str, folder: str, split: str) -> dict[str, dict[str, Any]]:
        return {Path(row["image"]).name: row for row in load_labelled(dataset, root / folder, split, quiet=True).rows}

    groups = yaml.safe_load(Path(__file__).with_name("attributes.yaml").read_text(encoding="utf-8"))[part]
    for group, entries in groups.items():
        questions = [question_for(label, detector.vocabulary) for label in entries]
        namer.encode_texts(questions)
        is_best, passes = [], []
        for place, own in enumerate(entries.values()):
            for dataset, folder, split, name, box in own:
                row = images(dataset, folder, split)[name]
                with open_image(row["image"]) as source:
                    [(_, region)] = encode_boxes(
                        namer.model, source, np.array([row["boxes"][box]]), Namer.class_framing
                    )
                fits = np.concatenate([namer.fit(region, question) for question in questions])
                is_best.append(fits.argmax() == place)
                passes.append(fits[place] >= 0.5)
        yield f"{group}, {len(passes)} boxes: best {100 * np.mean(is_best):.0f}%, passes {100 * np.mean(passes):.0f}%"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds nwpu/, dota/ and overhead/")
    parser.add_argument("--model", default="rs-dino-nano")
    parser.add_argument("--images", type=int, default=12, help="the most for each class, evenly spread")
    parser.add_argument("--fit", action="store_true", help="fit naming_threshold, on other classes and images")
    parser.add_argument("--tight-crops", action="store_true", help="the baseline: name each proposal from its own crop")
    parser.add_argument("--attributes", choices=["validation", "test"], help="score colours and kinds instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore", SkygroundWarning)
    detector = skyground.pipeline("zero-shot-object-detection", options.model)
    if options.tight_crops:
        Namer.proposal_framing = TIGHT_CROPS
    if options.attributes:
        print("\n".join(score_attributes(detector, options.data, options.attributes)))
    else:
        score_classes(detector, options.data, options.fit, options.images)


if __name__ == "__main__":
    main()
