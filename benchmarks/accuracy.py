"""A detector's accuracy and counts on every labelled set, with default settings. docs/results.md has the figures.

python benchmarks/accuracy.py DATA [--model M] [--part overhead|others|sizes|wordings] [--validation] [--worst FOLDER]
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import skyground
from skyground.data.builder import LabelledSet, load_labelled
from skyground.evaluation import scoring
from skyground.evaluation.outcomes import Outcomes, Predicted, Reference
from skyground.processing import ANY_OBJECT, DetectionPipeline, SkygroundWarning
from skyground.training.recipe import Source
from skyground.training.validation import LoadedSource, by_class

OVERHEAD = {
    "tanks_spot": "storage tank",
    "airplanes_pleiades": "airplane",
    "airplanes_hrplanes": "airplane",
    "ships_masati": "ship",
    "boats_marinas": "ship",
    "cars_drone": "vehicle",
    "palms_drone": "palm tree",
    "turbines_naip": "wind turbine",
    "buildings_oam": "building",
    "buildings_maxar": "building",
    "pools": "swimming pool",
    "trees_naip": "tree",
}
PARTS = ["overhead", "others", "sizes", "wordings"]
MOST_RESIZED, RESIZED_SIDE = 5, 448  # images of a set, and the side of their centres that is used
NWPU_LABELS_FROM = dict.fromkeys(
    ("ship", "vehicle", "storage tank"), 28.0
)  # pixels: it leaves most smaller ones unlabelled
WORST_SHOWN, PANEL = 6, 480


class Case(NamedTuple):
    name: str
    data: LabelledSet
    scored: list[str]


def overhead_cases(root: Path, split: str) -> Iterator[Case]:
    for name, label in OVERHEAD.items():
        data = load_labelled("coco", root / "overhead" / name, split, quiet=True)
        if name == "cars_drone":  # as in training
            rows = data.rows.map(lambda row: {"labels": [own.replace("van", "car") for own in row["labels"]]})
            data = replace(data, rows=rows)
        yield Case(name, data, [label])


def other_cases(root: Path, known: list[str], is_test: bool) -> Iterator[Case]:
    for split in ("test", "test_new_ground", "test_empty") if is_test else ("train:holdout",):
        data = load_labelled("nwpu", root / "nwpu", split, quiet=True)
        yield Case(f"nwpu {split}", data, data.classes)
    if is_test:
        yield Case("gdit_airplanes", load_labelled("dota", root / "gdit_airplanes", "all", quiet=True), ["airplane"])
        data = load_labelled("dior", root / "dior", "all", quiet=True)
        rows = data.rows.select([row for row, image in enumerate(data.rows["image"]) if Path(image).is_file()])
        yield Case("dior", replace(data, rows=rows), [name for name in data.classes if name in known])


def score_sets(
    detector: DetectionPipeline, cases: list[Case], known: list[str], worst: Path | None
) -> dict[str, float]:
    """Prints each set's figures, and returns its mAP50. Every class is asked for, and the set's own are scored."""
    config, by_set = detector.model.config, {}
    for name, data, scored in cases:
        predictions = scoring.predict_boxes(detector, replace(data, classes=known))
        judged = by_class(predictions, LoadedSource(Source(dataset=name), replace(data, classes=scored)), config)
        by_set[name] = report(name, scoring.score_boxes(*judged, config))
        if worst:
            draw_worst(data.rows["image"][:], *judged, config.threshold).save(worst / f"{name}.png")
        for kind in ("car", "bus", "truck") if name == "cars_drone" else ():
            loaded = LoadedSource(Source(dataset=name), replace(data, classes=[kind]))
            report(f"  {kind}", scoring.score_boxes(*by_class(predictions, loaded, config), config))
        if name.startswith("nwpu"):
            loaded = LoadedSource(Source(dataset=name, labelled_from=NWPU_LABELS_FROM), data)
            report(
                "  without small ships, vehicles and tanks",
                scoring.score_boxes(*by_class(predictions, loaded, config), config),
            )
    return by_set


def report(title: str, scores: dict[str, Any]) -> float:
    keys = ("mAP50", "mAP", "F1", "count_error", "false_boxes_per_image")
    figures = ", ".join(f"{key} {scores[key]:.2f}" for key in keys if scores[key] is not None)
    print(f"{title}: {figures}, found {scores['found']} of {scores['labelled']}", flush=True)
    per_class = [f"{label} {ap:.1f}" for label, ap in scores["per_class50"].items() if ap is not None]
    if len(per_class) > 1:
        print("  " + ", ".join(per_class))
    return scores["mAP50"]


def draw_worst(
    images: list[str], predictions: list[Predicted], references: list[Reference], threshold: float
) -> Image.Image:
    """The images with the most mistakes: labels in green, and found boxes in magenta."""

    def mistakes(row: int) -> float:
        outcomes = Outcomes.judge([predictions[row]], [references[row]])
        shown = outcomes.is_right[outcomes.scores >= threshold]
        return len(shown) + outcomes.wanted.total() - 2 * shown.sum()

    sheet = Image.new("RGB", (PANEL * WORST_SHOWN // 2, 2 * PANEL))
    for number, row in enumerate(sorted(range(len(images)), key=mistakes, reverse=True)[:WORST_SHOWN]):
        image = Image.open(images[row]).convert("RGB")
        scale = (PANEL - 4) / max(image.size)
        draw = ImageDraw.Draw(image := image.resize((round(image.width * scale), round(image.height * scale))))
        found = [
            box
            for box, score in zip(predictions[row]["boxes"], predictions[row]["scores"], strict=True)
            if score >= threshold
        ]
        for colour, boxes in (("lime", references[row]["boxes"]), ("magenta", found)):
            for box in boxes:
                draw.rectangle([side * scale for side in box], outline=colour)
        sheet.paste(image, (number // 2 * PANEL, number % 2 * PANEL))
    return sheet


def some_images(data: LabelledSet) -> list[Image.Image]:
    paths = data.rows["image"][:]
    images = [Image.open(path).convert("RGB") for path in paths[:: -(-len(paths) // MOST_RESIZED)]]
    return [ImageOps.crop(image, tuple(max(side - RESIZED_SIDE, 0) // 2 for side in image.size)) for image in images]


def count_resized(detector: DetectionPipeline, cases: list[Case]) -> None:
    for name, data, scored in cases:
        counts = {}
        for factor in (1, 0.5, 3):
            sizes = (
                (image, (round(image.width * factor), round(image.height * factor))) for image in some_images(data)
            )
            counts[factor] = sum(
                len(detector(image.resize(size, Image.Resampling.BICUBIC), scored)) for image, size in sizes
            )
        changes = ", ".join(f"×{factor}: {100 * (counts[factor] / max(counts[1], 1) - 1):+.0f}%" for factor in (0.5, 3))
        print(f"{name}: {counts[1]} boxes; {changes}", flush=True)


def count_reworded(detector: DetectionPipeline, cases: list[Case], known: list[str]) -> None:
    vocabulary, wordings = detector.vocabulary, detector.model.config.trained_labels
    for name, data, [label] in cases:
        others = [other for other in known if not (vocabulary.is_a(other, label) or vocabulary.is_a(label, other))]
        others += [wordings[other][1] for other in others]
        synonym, images = wordings[label][-1], some_images(data)[:3]
        prompts = ([label], [label, *others[:20]], [synonym])
        counts = [sum(row["label"] == own[0] for rows in detector(images, own) for row in rows) for own in prompts]
        print(f"{name}: {counts[0]} alone, {counts[1]} among 20 others, {counts[2]} as {synonym!r}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds nwpu/, overhead/, gdit_airplanes/ and dior/")
    parser.add_argument("--model", default="rs-dino-nano")
    parser.add_argument("--dtype")
    parser.add_argument("--part", choices=PARTS, action="append")
    parser.add_argument("--validation", action="store_true", help="use the validation images, for choosing settings")
    parser.add_argument("--worst", type=Path, help="draw each set's worst images into this folder")
    options = parser.parse_args()
    warnings.simplefilter("ignore", SkygroundWarning)
    detector = skyground.pipeline("zero-shot-object-detection", options.model, dtype=options.dtype)
    known = [name for name in detector.vocabulary.classes if name != ANY_OBJECT]
    overhead = list(overhead_cases(options.data, "train:holdout" if options.validation else "test"))
    parts = options.part or PARTS
    if options.worst:
        options.worst.mkdir(parents=True, exist_ok=True)
    if "overhead" in parts:
        scores = score_sets(detector, overhead, known, options.worst)
        boxed = [score for name, score in scores.items() if name != "trees_naip"]
        print(f"mean AP50 of the {len(boxed)} sets with boxes: {np.mean(boxed):.1f}")
    if "others" in parts:
        score_sets(detector, list(other_cases(options.data, known, not options.validation)), known, options.worst)
    if "sizes" in parts:
        count_resized(detector, overhead)
    if "wordings" in parts:
        count_reworded(detector, overhead, known)


if __name__ == "__main__":
    main()
