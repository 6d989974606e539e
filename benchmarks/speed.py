"""Time the networks beside transformers' Grounding DINO, and the bundled models end to end, on this machine."""

import json
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
import typer

import skyground
from skyground.data.synthetic import demo_scene
from skyground.data.vocabulary import other_things

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def median_seconds(work: Callable[[], Any], repeats: int) -> float:
    """After one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def network_jobs() -> Iterator[tuple[str, Callable[[], Any]]]:
    """Random weights, 800 × 800, 20 labels, the forward pass with its text encoder. bf16 on a GPU."""
    tokens = torch.tensor([[101, *(token for label in range(20) for token in (2000 + label, 3000 + label, 1012)), 102]])
    dtype = torch.bfloat16 if DEVICE.type == "cuda" else torch.float32
    model: Any
    for name, model in (
        ("Grounding DINO-T", transformers.GroundingDinoForObjectDetection(transformers.GroundingDinoConfig())),
        ("RS-DINO-T", skyground.RSDinoForObjectDetection(skyground.RSDinoConfig())),
    ):
        model.to(DEVICE, dtype).eval()
        for batch in (1, 8) if DEVICE.type == "cuda" else (1,):
            pixels = torch.randn(batch, 3, 800, 800, device=DEVICE, dtype=dtype)
            yield (
                f"{name}, batch {batch}",
                partial(model, pixel_values=pixels, input_ids=tokens.repeat(batch, 1).to(DEVICE)),
            )


def bundled_jobs(photo: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    """From the file to the boxes, after loading."""
    detect, ground = (skyground.pipeline(task) for task in ("zero-shot-object-detection", "visual-grounding"))
    for count in (1, 20, 200):
        yield f"rs-dino-nano, {count} labels", partial(detect, photo, ["airplane", *other_things()[: count - 1]])
    for count in (1, 9):
        yield f"fr-chagavlf-nano, {count} expressions", partial(ground, photo, ["the leftmost airplane"] * count)
    command = [sys.executable, "-m", "skyground", "detect", str(photo), "--labels", "airplane"]
    yield "skyground detect, from a new process", partial(subprocess.run, command, check=True, capture_output=True)


def main(out: Path | None = None, repeats: int = 3) -> None:
    machine = (
        torch.cuda.get_device_name()
        if DEVICE.type == "cuda"
        else f"{torch.get_num_threads()} {platform.machine()} cores"
    )
    seconds = {}
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        demo_scene().image.resize((800, 800)).save(photo := Path(folder) / "scene.jpg")
        for jobs in (network_jobs(), bundled_jobs(photo)):
            for name, work in jobs:
                seconds[name] = median_seconds(work, repeats)
                print(f"{seconds[name]:8.3f} s  {name}", flush=True)
    if out:
        out.write_text(json.dumps({"machine": machine, "torch": torch.__version__, "seconds": seconds}, indent=2))


if __name__ == "__main__":
    typer.run(main)
