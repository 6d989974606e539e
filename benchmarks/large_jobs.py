"""Areas, mosaics and long jobs with a real model. docs/large-jobs.md has the figures."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import typer
from PIL import Image
from rasterio import Affine, warp

import skyground
from skyground.data.synthetic import demo_scene
from skyground.processing import plan_tiles
from skyground.scene.journal import PREFIX

CRS, WEST, NORTH, METRES = "EPSG:32633", 500_000, 5_000_000, 0.5
LABELS = "airplane, ship, storage tank, tennis court"
app = typer.Typer(add_completion=False)


def place_of(left: int, top: int) -> Affine:
    return Affine(METRES, 0, WEST + left * METRES, 0, -METRES, NORTH - top * METRES)


def pattern(width: int, height: int) -> np.ndarray:
    """The demo's scene, repeated. (3, H, W)"""
    scene = np.moveaxis(np.asarray(demo_scene().image), -1, 0)
    return np.tile(scene, (1, height // scene.shape[1] + 1, width // scene.shape[2] + 1))[:, :height, :width]


def write(path: Path, pixels: np.ndarray, transform: Affine, crs: str = CRS, **profile: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *pixels.shape[::-1], crs, transform, "uint8", **profile) as raster:
        raster.write(pixels)


def cut_up(folder: Path, pixels: np.ndarray, side: int, overlap: int = 0, other_crs: str | None = None) -> Path:
    """With `other_crs`, the last column of files is warped into it."""
    lefts = range(0, pixels.shape[2] - overlap, side - overlap)
    for top in range(0, pixels.shape[1] - overlap, side - overlap):
        for left in lefts:
            part, place, path = (
                pixels[:, top : top + side, left : left + side],
                place_of(left, top),
                f"{top}_{left}.tif",
            )
            if other_crs and left == lefts[-1]:
                warped, grid = warp.reproject(part, None, place, src_crs=CRS, dst_crs=other_crs, resampling=1)
                write(folder / path, warped, grid, other_crs, nodata=0)
            else:
                write(folder / path, part, place)
    return folder


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def start(inputs: Path, out: Path, model: str, launcher: Sequence[str] = ()) -> subprocess.Popen[bytes]:
    arguments = ["detect", str(inputs), "--labels", LABELS, "--model", model, "--out", str(out)]
    with out.with_suffix(".log").open("wb") as log:
        return subprocess.Popen([sys.executable, *launcher, "-m", "skyground", *arguments], stdout=log, stderr=log)


@app.command()
def forms(image: Path | None = None, labels: str = LABELS, model: str = "rs-dino-nano", side: int = 420) -> None:
    """One picture's count as a file and as tiles. By default the picture is drawn."""
    pixels = pattern(1600, 1200) if image is None else np.moveaxis(np.asarray(Image.open(image).convert("RGB")), -1, 0)
    detector = skyground.pipeline("zero-shot-object-detection", model)
    with scratch() as folder:
        adjoining, overlapping = cut_up(folder / "a", pixels, side), cut_up(folder / "b", pixels, side, side // 4)
        for name, inputs, mosaic in (
            ("one file", cut_up(folder / "c", pixels, max(pixels.shape)), None),
            ("adjoining", adjoining, None),
            ("overlapping", overlapping, None),
            ("adjoining, a column in the next UTM zone", cut_up(folder / "d", pixels, side, 0, "EPSG:32634"), None),
            ("adjoining, each file alone", adjoining, False),
            ("overlapping, each file alone", overlapping, False),
        ):
            print(f"{len(skyground.detect(inputs, labels, detector, mosaic=mosaic).rows):>6,}  {name}", flush=True)


@app.command()
def area(model: str = "rs-dino-nano", side: int = 20_000, whole: bool = False) -> None:
    """What a square of 1% of a scene costs. Without --whole, the scene's pixels are counted from its tiling."""
    detector, spent = skyground.pipeline("zero-shot-object-detection", model), np.zeros(2)
    config, pixel_values = detector.model.config, detector.pixel_values

    def counting(images: Sequence[np.ndarray], size: tuple[int, int]) -> Any:
        spent[0] += len(images) * size[0] * size[1]
        return pixel_values(images, size)

    def search(bounds: Sequence[float] | None) -> tuple[float, float]:
        spent[0], started = 0, time.process_time()
        skyground.detect(path, LABELS, detector, area=bounds)
        return spent[0], time.process_time() - started

    detector.pixel_values = counting
    with scratch() as folder, rasterio.Env(GDAL_CACHEMAX=1 << 26):
        path, strip = folder / "scene.tif", pattern(side, 1200)
        with rasterio.open(path, "w", "GTiff", side, side, 3, CRS, place_of(0, 0), "uint8", tiled=True) as raster:
            for top in range(0, side, 1200):
                raster.write(strip[:, : side - top], window=((top, min(top + 1200, side)), (0, side)))
        west, north = WEST + 0.37 * side * METRES, NORTH - 0.52 * side * METRES
        extent = side * METRES / 10
        pixels, seconds = search(warp.transform_bounds(CRS, "EPSG:4326", west, north - extent, west + extent, north))
        print(f"the area: {pixels / 1e6:.1f} million pixels for the model, {seconds:.1f} s of CPU time")
        if whole:
            all_pixels, all_seconds = search(None)
            print(f"the scene: {all_seconds:.0f} s, of which that is {seconds / all_seconds:.2%}")
        else:
            extents = [(0, 0, round(side / factor), round(side / factor)) for factor in (1, 3, 9)]
            tiles = [tile for extent in extents for tile in plan_tiles(extent, config.tile_size, config.tile_overlap)]
            all_pixels = sum((right - left) * (bottom - top) for left, top, right, bottom in tiles)
        print(f"the scene: {all_pixels / 1e6:.1f} million pixels, of which that is {pixels / all_pixels:.2%}")


@app.command()
def memory(model: str = "rs-dino-nano", side: int = 2560) -> None:
    """The command's peak memory on one scene, cut into more and more files."""
    with scratch() as folder:
        for across in (1, 10, 64):
            tiles = cut_up(folder / str(across), pattern(side, side), side // across)
            _, status, usage = os.wait4(start(tiles, folder / "out.gpkg", model).pid, 0)
            cost = f"{usage.ru_maxrss / 1024:.0f} MB at the peak, {usage.ru_utime + usage.ru_stime:.0f} s of CPU time"
            print(f"{across**2:>6,} files: {'failed' if status else cost}", flush=True)


@app.command()
def interruptions(model: str = "rs-dino-nano", kills: int = 3, seed: int = 0) -> None:
    """Whether a mosaic gives the same bytes when the command is killed, and when two processes share it."""
    rng = np.random.default_rng(seed)
    with scratch() as folder:
        tiles = cut_up(folder / "tiles", pattern(3000, 2400), 800)

        def last_write() -> int:
            return max((path.stat().st_mtime_ns for path in folder.glob(PREFIX + "?" * 16)), default=0)

        def compare(name: str) -> str:
            is_same = (folder / name).read_bytes() == (folder / "unbroken.json").read_bytes()
            return f"{'the same' if is_same else 'OTHER'} bytes, {len(list(folder.glob('.*')))} files left behind"

        start(tiles, folder / "unbroken.json", model).wait()
        killed = 0
        for _ in range(kills):
            before, process = last_write(), start(tiles, folder / "resumed.json", model)
            while process.poll() is None and last_write() <= before:
                time.sleep(0.1)
            time.sleep(rng.uniform(0, 2))
            process.kill()
            killed += process.wait() != 0
        start(tiles, folder / "resumed.json", model).wait()
        course = "went on" if "going on from" in (folder / "resumed.log").read_text() else "STARTED AFRESH"
        print(f"killed {killed} times, and {course}: {compare('resumed.json')}", flush=True)
        launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
        start(tiles, folder / "shared.json", model, launcher).wait()
        print(f"two processes: {compare('shared.json')}")


if __name__ == "__main__":
    app()
