"""Print the grounding table: real sentences, drawn scenes for each kind of sentence, answers from pixels, and times."""

import json
import re
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import datasets
import numpy as np
import typer
import yaml
from grounding_cases import KINDS, Built, Stage, Thing, build
from PIL import Image

import skyground
from skyground.data.builder import LabelledSet, load_labelled
from skyground.data.expressions import describe
from skyground.data.labelled_set import GROUNDING_FEATURES
from skyground.evaluation.scoring import score_expressions
from skyground.processing import ArraySource, Row, box_dict, iou
from skyground.training.ranker.batches import names_colour
from skyground.training.ranker.written import Written, load_dior_boxes, written_in

WORDINGS = yaml.safe_load(Path(__file__).with_name("grounding_wordings.yaml").read_text(encoding="utf-8"))
FEW, CROWD = 4, 30
LARGE_SIDE, SMALL_OBJECT = 8000, 30
FURTHER = (
    "the second ship from the left",
    "the white ship",
    "the ships near the largest ship",
    "the northernmost ship",
)

Table = Iterator[list[str]]  # its first row is the heading


@dataclass
class Bench:
    ground: Any
    data: Path
    split: str  # validation or test
    cases: int
    misses: list[dict[str, Any]]

    def rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.split == "test", *keys])


def drawn(bench: Bench) -> Table:
    """The share of right answers. A plural needs exactly its objects, and an absent thing a doubt or no box."""
    trials = {
        f"{FEW} rivals": (FEW, "plain", False, False),
        f"{CROWD} rivals": (CROWD, "plain", False, False),
        f"{CROWD}, new wordings": (CROWD, bench.split, False, False),
        f"{CROWD}, mistyped": (CROWD, "plain", True, False),
        f"{CROWD}, noisy boxes": (CROWD, "plain", False, True),
    }
    yield ["Kind", *trials]
    right: list[Row] = []
    for number, kind in enumerate(KINDS):
        shares = []
        for column, trial in enumerate(trials.values()):
            rng = bench.rng(number, column)
            shares.append(np.mean([_is_answered(bench, kind, *trial, rng, right) for _ in range(bench.cases)]))
        yield [kind.__name__, *(f"{100 * share:.0f}" for share in shares)]
    yield [
        "right boxes that carry a doubt, in all",
        f"{100 * np.mean(['doubt' in row for row in right]):.1f}",
        *[""] * 4,
    ]


def _is_answered(
    bench: Bench,
    kind: Callable[[Stage], Built],
    rivals: int,
    wordings: str,
    is_mistyped: bool,
    is_noisy: bool,
    rng: np.random.Generator,
    right: list[Row],
) -> bool:
    stage, wording, meant = build(kind, rivals, rng)
    lists, is_plural = WORDINGS[wordings], wording.startswith("plural")
    phrase = stage.pick(lists[wording].split("|")).format(**stage.words)
    text = stage.pick(lists["plural frame" if is_plural else "frame"].split("|")).format(phrase)
    text = _mistyped(text, rng) if is_mistyped else text
    rows = bench.ground(stage.picture(), text=text, candidates=stage.candidates(is_noisy), plurals=True)
    if meant:
        is_right = len(rows) == len(meant) and all(any(_hits(row, thing) for row in rows) for thing in meant)
        right += rows if is_right else []
    else:
        is_right = all("doubt" in row for row in rows)
    if not is_right or (meant and "doubt" in rows[0]):
        bench.misses.append(
            {"kind": kind.__name__, "is_right": is_right, "noisy": is_noisy, "text": text, "rows": rows[:1]}
        )
    return is_right


def _mistyped(text: str, rng: np.random.Generator) -> str:
    """Two letters of a word are swapped, or one is left out."""
    places = [found.start() for found in re.finditer(r"(?<=[a-z]{2})(?=[a-z]{2})|(?<=[a-z])(?=[a-z]{3})", text)]
    at = rng.choice(places or [1])
    return text[:at] + text[at + 1] + (text[at] if rng.random() < 0.5 else "") + text[at + 2 :]


def _hits(row: Row, thing: Thing | np.ndarray) -> bool:
    box = thing.box if isinstance(thing, Thing) else thing
    return bool(iou(np.array(list(row["box"].values())), np.array(box)) >= 0.5)


def written(bench: Bench) -> Table:
    """DIOR-RSVG's sentences about images left out, given the true boxes, with a rival and no colour."""
    data, rng = load_dior_boxes(bench.data, "test" if bench.split == "test" else "val"), bench.rng()
    cases = [case for case in written_in(data) if case.has_rival and not names_colour(case.text)]

    def reworded(text: str) -> str:
        text = text.lower()
        for pattern, options in WORDINGS["rewording"][bench.split].items():
            text = re.sub(pattern, lambda found: found.expand(rng.choice(options.split("|"))), text)  # noqa: B023
        return str(rng.choice(WORDINGS[bench.split]["frame"].split("|"))).format(text)

    def answer(case: Written) -> list[Row]:
        rows = [{"label": label, "box": box_dict(box)} for label, box in zip(case.labels, case.boxes, strict=True)]
        blank, texts = ArraySource("blank", np.zeros(case.size[::-1], np.uint8)), [case.text, reworded(case.text)]
        answers = bench.ground(blank, text=texts, candidates=rows)
        for row in answers:
            row["is_right"] = _hits(row, case.boxes[case.target])
            bench.misses += [] if row["is_right"] and "doubt" not in row else [{"kind": "written", **row}]
        return answers

    yield [f"DIOR-RSVG, true boxes ({len(cases):,} sentences)", "Pr@0.5", "with a doubt"]
    for name, rows in zip(("as written", "reworded"), zip(*map(answer, cases), strict=True), strict=True):
        yield [name, *(f"{100 * np.mean([bool(row.get(key)) for row in rows]):.1f}" for key in ("is_right", "doubt"))]


def pixels(bench: Bench) -> Table:
    """With the detector's boxes. Validation has only NWPU's held-out training images."""
    nwpu, is_test = bench.data / "nwpu", bench.split == "test"
    boxed = load_labelled("nwpu", nwpu, "test" if is_test else "train:holdout", quiet=True)
    sets: dict[str, LabelledSet] = {}
    if is_test:
        for split in ("test", "test_new_ground"):
            sets[f"NWPU, `{split}`"] = load_labelled("expressions", nwpu / "expressions_test.jsonl", split, quiet=True)
        sets["DIOR-RSVG, `mini`"] = load_labelled("dior-rsvg", bench.data / "dior_rsvg" / "mini", "test", quiet=True)
    sets["NWPU, by `describe`"] = describe(boxed, 4)
    sets["the same facts in held-out wordings"] = describe(boxed, 4, held_out=True)
    by_set = score_expressions(bench.ground, _as_kinds(sets))["by_kind"]
    yield ["From pixels", "Sentences", "Pr@0.5", "meanIoU"]
    for name in sets:
        scores = by_set[name]
        yield [name, str(scores["count"]), f"{scores['Pr@0.5']:.1f}", f"{scores['meanIoU']:.1f}"]


def _as_kinds(sets: dict[str, LabelledSet]) -> LabelledSet:
    """One set, with the names of these as its kinds, and with an image's rows together: it is then searched once."""
    rows = [row | {"kinds": [name] * len(row["texts"])} for name, data in sets.items() for row in data.rows]
    rows.sort(key=lambda row: row["image"])
    return LabelledSet(datasets.Dataset.from_list(rows, GROUNDING_FEATURES), [])


def large(bench: Bench) -> Table:
    """An airplane from an NWPU training image, reduced and set in a wide field. Times are this process's CPU time."""
    boxed = load_labelled("nwpu", bench.data / "nwpu", "train:holdout", quiet=True)
    row = next(row for row in boxed.rows if row["labels"] and set(row["labels"]) == {"airplane"})
    box = np.array(row["boxes"][0])
    scale = SMALL_OBJECT / (box[2:] - box[:2]).max()
    cut = Image.open(row["image"]).convert("RGB").crop((box + np.array([-8, -8, 8, 8])).tolist())
    cut = cut.resize((round(cut.width * scale), round(cut.height * scale)), Image.Resampling.LANCZOS)
    scene, corner = Image.new("RGB", (LARGE_SIDE, LARGE_SIDE), cut.getpixel((0, 0))), np.array([6100, 1300])
    scene.paste(cut, tuple(corner.tolist()))
    truth = (box - np.tile(box[:2] - 8, 2)) * scale + np.tile(corner, 2)

    def timed(work: Callable[[], Any]) -> tuple[Any, float]:
        started = time.process_time()
        return work(), time.process_time() - started

    with tempfile.TemporaryDirectory() as folder:
        scene.save(path := Path(folder, "scene.tif"), compression="tiff_lzw")
        _, detecting = timed(lambda: bench.ground.detector(path, ["airplane"]))
        answer, grounding = timed(lambda: bench.ground(path, text="the airplane in the upper right"))
        texts = [text.replace("ship", "airplane") for text in FURTHER] * 3
        further = [timed(lambda: bench.ground(path, text=text))[1] for text in texts]  # noqa: B023
    yield [f"A {SMALL_OBJECT} px object in a scene of {LARGE_SIDE:,} px", ""]
    yield ["found, with no doubt", "yes" if _hits(answer, truth) and "doubt" not in answer else "no"]
    yield ["`ground`; `detect`", f"{grounding:.0f} s; {detecting:.0f} s"]
    yield [
        "each further sentence: median; slowest",
        f"{1000 * statistics.median(further):.0f} ms; {1000 * max(further):.0f} ms",
    ]


PARTS = {part.__name__: part for part in (written, drawn, pixels, large)}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(PARTS)}; by default all.")] = None,
    data: Annotated[Path, typer.Option(help="The folder that holds nwpu/, dior/ and dior_rsvg/.")] = Path("data"),
    validation: Annotated[bool, typer.Option(help="Use the lists that are for choosing settings.")] = False,
    model: Annotated[str | None, typer.Option(help="A ranker; by default the bundled one.")] = None,
    detector: Annotated[str | None, typer.Option(help="Its detector; by default the bundled one.")] = None,
    cases: Annotated[int, typer.Option(min=1, help="Drawn scenes for each cell.")] = 100,
    misses: Annotated[Path | None, typer.Option(help="Write the wrong and the doubted answers here.")] = None,
) -> None:
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"{min(unknown)!r} is not one of {', '.join(PARTS)}")
    warnings.simplefilter("ignore", skyground.SkygroundWarning)
    ground = skyground.pipeline("visual-grounding", model, detector=detector)
    bench = Bench(ground, data, "validation" if validation else "test", cases, [])
    for name in parts or PARTS:
        for number, cells in enumerate(PARTS[name](bench)):
            print(f"| {' | '.join(cells)} |" + ("" if number else f"\n|{'---|' * len(cells)}"), flush=True)
        print()
    if misses:
        misses.write_text("".join(json.dumps(miss) + "\n" for miss in bench.misses), encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
