"""Print this machine's speed table: each network beside its peer, then the bundled models end to end."""

import json
import multiprocessing
import platform
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import torch
import typer
from networks import Trial
from timing import ON_GPU

from skyground.console import notice

BATCH, FURTHER = 8, 4


class Row(NamedTuple):
    name: str
    peer: str
    target: str
    trial: Trial
    needs_gpu: bool = False


DETECTOR, GROUNDER = Trial("detection", "forward", True), Trial("grounding", "forward", True)
TRAINING = replace(DETECTOR, work="training", batch=BATCH if ON_GPU else 1)
SCENE = replace(DETECTOR, work="scene", batch=BATCH if ON_GPU else 1)
DINO, STOCK = "Grounding DINO-T", "stock FR-AVLF"
ROWS = {
    "batched": Row(f"RS-DINO-T, batch {BATCH}", DINO, "6× on an H100", replace(DETECTOR, batch=BATCH), True),
    "single": Row("RS-DINO-T, one image", DINO, "8× on an H100, 2.5× on 2 cores", DETECTOR),
    "training": Row(f"RS-DINO-T, training, batch {TRAINING.batch}", DINO, "4× at batch 8, half the memory", TRAINING),
    "grounding-batched": Row(
        f"FR-CHAGAVLF, batch {BATCH}", STOCK, "3× on an H100", replace(GROUNDER, batch=BATCH), True
    ),
    "grounding": Row("FR-CHAGAVLF, one image", STOCK, "4× on an H100", GROUNDER),
    "further": Row("each further expression", "the first", "3×", replace(GROUNDER, expressions=1 + FURTHER)),
    "scene": Row(f"a {SCENE.scene_side:,} px scene to GeoPackage", f"SAHI with {DINO}", "10× on a GPU", SCENE),
}
PARTS = (*ROWS, "sizes", "interfaces")


class Bench:
    def __init__(self, repeats: int, is_tiny: bool) -> None:
        self.repeats, self.is_tiny = repeats, is_tiny
        self.timings: dict[Trial, dict[str, Any]] = {}

    def apart(self, work: Callable[[], Any]) -> Any:
        """In a process of its own, so that no trial inherits another's memory or compiled code."""
        if self.is_tiny:
            return work()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(work).result()

    def best(self, trial: Trial) -> dict[str, Any]:
        """The fastest way to run a trial. Ours are the ways that skyground picks itself, for short and long jobs."""
        has_half = ON_GPU or (not trial.is_ours and torch.backends.cpu.get_cpu_capability() == "AVX512")
        may_compile = ON_GPU if trial.is_ours else trial.work == "forward" or (ON_GPU and trial.work == "training")
        ways = [
            replace(trial, is_half=is_half, is_compiled=is_compiled, is_tiny=self.is_tiny)
            for is_half in {ON_GPU, has_half}
            for is_compiled in {False, may_compile and trial.work != "scene" and not self.is_tiny}
        ]
        for way in (way for way in ways if way not in self.timings):
            try:
                self.timings[way] = {**asdict(way), **asdict(self.apart(partial(way.run, self.repeats)))}
            except Exception as error:  # such as a missing compiler or too little memory; the other trials go on
                self.timings[way] = {**asdict(way), "error": repr(error)}
            notice(json.dumps(self.timings[way]))
        return min((self.timings[way] for way in ways), key=lambda timing: timing.get("seconds", float("inf")))

    def compare(self, row: Row) -> dict[str, Any]:
        result = {"work": row.name, "peer": row.peer, "target": row.target}
        if row.needs_gpu and not ON_GPU:
            return {**result, "not_measured": "needs a GPU"}
        if row.trial.work == "scene" and (missing := [name for name in ("sahi", "rasterio") if not find_spec(name)]):
            return {**result, "not_measured": f"needs {missing[0]}"}
        further, ours = row.trial.expressions - 1, self.best(row.trial)
        theirs = self.best(replace(row.trial, expressions=1, is_ours=bool(further)))
        if error := ours.get("error") or theirs.get("error"):
            return {**result, "not_measured": error.splitlines()[0]}
        if further:
            ours = {**ours, "seconds": (ours["seconds"] - theirs["seconds"]) / further}
        return {**result, "ours": ours, "theirs": theirs, "ratio": theirs["seconds"] / ours["seconds"]}

    def sizes(self) -> dict[str, dict[str, float]]:
        trials = {"RS-DINO-T": DETECTOR, "FR-CHAGAVLF": GROUNDER}
        trials |= {DINO: replace(DETECTOR, is_ours=False), STOCK: replace(GROUNDER, is_ours=False)}
        return {name: self.apart(replace(trial, is_tiny=self.is_tiny).size) for name, trial in trials.items()}


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def comparison_cells(result: dict[str, Any]) -> list[str]:
    if "ratio" not in result:
        return [result["work"], f"not measured: {result['not_measured']}", result["peer"], "", "", result["target"]]
    ours, theirs = (
        f"{duration(side['seconds'])}, {side['peak_gib']:.1f} GiB{', compiled' * side['is_compiled']}"
        for side in (result["ours"], result["theirs"])
    )
    return [result["work"], ours, result["peer"], theirs, f"{result['ratio']:.2f}×", result["target"]]


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    if rows:
        print("", *(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *rows)), sep="\n")


def main(
    out: Annotated[Path, typer.Option(help="Every figure, as JSON.")] = Path("speed.json"),
    only: Annotated[list[str] | None, typer.Option(help=f"Any of: {', '.join(PARTS)}.")] = None,
    repeats: Annotated[int, typer.Option(min=1)] = 20 if ON_GPU else 3,
    rehearse: Annotated[bool, typer.Option("--rehearse", help="Tiny models and inputs, to try the command.")] = False,
) -> None:
    if unknown := set(only or ()) - set(PARTS):
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(PARTS)}")
    machine = torch.cuda.get_device_name() if ON_GPU else f"{torch.get_num_threads()} {platform.machine()} cores"
    versions = {name: version(name) for name in ("torch", "transformers")}
    report: dict[str, Any] = {"machine": machine, **versions, "rehearsal": rehearse, "targets": []}
    bench = Bench(repeats, rehearse)
    for part in only or PARTS:
        if part in ROWS:
            report["targets"].append(bench.compare(ROWS[part]))
        elif part == "sizes":
            report[part] = bench.sizes()
        else:
            from interfaces import time_interfaces  # the other parts run without the dataset libraries

            report[part] = dict(time_interfaces(repeats, rehearse))
        out.write_text(json.dumps({**report, "trials": list(bench.timings.values())}, indent=2) + "\n")

    print(machine, *(f"{name} {number}" for name, number in versions.items()), *["a rehearsal"] * rehearse, sep=", ")
    print_table(
        ["Work", "Ours", "Peer", "The peer's", "Ratio", "Target"], list(map(comparison_cells, report["targets"]))
    )
    sizes = [[name, *(f"{figure:,.0f}" for figure in size.values())] for name, size in report.get("sizes", {}).items()]
    print_table(["Network", "Million parameters", "GFLOPs"], sizes)
    print_table(
        ["Bundled models", "Time"], [[name, duration(time)] for name, time in report.get("interfaces", {}).items()]
    )


if __name__ == "__main__":
    typer.run(main)
