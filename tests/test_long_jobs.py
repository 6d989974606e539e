"""Interruptions and several processes change no result."""

import multiprocessing
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate import PartialState
from helpers import noise, write_raster
from perfect import cut_up, harbour
from PIL import Image

import skyground
from skyground.cli import main
from skyground.scene import journal

PIXELS, BOXES = harbour()
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks, to spare each process its imports")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    """A mosaic, and photos."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKYGROUND_JOBS", "jobs")
    cut_up(Path("in"), PIXELS, 150, 20)
    for seed in range(4):
        Image.fromarray(harbour(seed, 120, 90)[0]).save(f"in/photo-{seed}.png")


def forked(work, *arguments):
    def alone():
        torch.set_num_threads(1)
        work(*arguments)

    process = multiprocessing.get_context("fork").Process(target=alone, daemon=True)
    process.start()
    return process


def interrupted(search, after):
    def stop(*_):
        if len(calls := stop.__dict__.setdefault("calls", [])) == after:
            raise KeyboardInterrupt
        calls.append(None)

    with pytest.raises(KeyboardInterrupt):
        search(on_progress=stop)


@needs_fork
def test_killed_at_random_moments_a_job_ends_with_an_unbroken_runs_output(run_perfect, perfect, monkeypatch):
    run_perfect("in", "--out", "unbroken.csv")
    every, rng = perfect.tiles_seen, np.random.default_rng(0)
    monkeypatch.setattr(journal, "SECONDS_AT_RISK", 0)
    perfect.seconds_a_tile = 0.02

    def search_and_linger():  # so that even a late kill finds the job unfinished
        skyground.Findings.save = lambda *_: Path("lingering").touch() or time.sleep(600)
        main(["detect", "--labels", "ship", "in", "--out", "out.csv"])

    for _ in range(4):
        before, process = last_write(), forked(search_and_linger)
        while process.is_alive() and before >= last_write() and not Path("lingering").exists():
            time.sleep(0.005)
        time.sleep(rng.uniform(0.03, 0.1))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL and not Path("out.csv").exists()
    Path("lingering").unlink(missing_ok=True)
    perfect.tiles_seen = perfect.seconds_a_tile = 0
    assert "going on from" in run_perfect("in", "--out", "out.csv")[2]
    assert perfect.tiles_seen < every
    assert Path("out.csv").read_bytes() == Path("unbroken.csv").read_bytes()
    assert sorted(path.name for path in Path().iterdir()) == ["in", "out.csv", "unbroken.csv"]


def last_write():
    with suppress(FileNotFoundError):
        return max([path.stat().st_mtime_ns for path in Path().glob(".skyground-unfinished-*")], default=0)
    return 0


@needs_fork
def test_killed_while_writing_it_searches_nothing_again_and_tidies_up(run_perfect, perfect, monkeypatch):
    monkeypatch.setattr(journal, "SECONDS_AT_RISK", 0)

    def die_in_writing():
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        main(["detect", "--labels", "ship", "in", "--out", "out.json"])

    expected, perfect.tiles_seen = run_perfect("in", "--out", "unbroken.json"), 0
    forked(die_in_writing).join()
    assert list(Path().glob(".skyground-writing-*"))
    assert run_perfect("in", "--out", "out.json")[:2] == expected[:2] and perfect.tiles_seen == 0
    assert Path("out.json").read_bytes() == Path("unbroken.json").read_bytes()
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    "change", ["nothing", "pixels", "place", "weights", "config", "threshold", "labels", "stretch"]
)
def test_work_is_used_again_only_if_nothing_has_changed(change, detector_folder):
    detector = skyground.pipeline(None, detector_folder)
    paths = [write_raster(f"{seed}.tif", noise(60, 200, seed).astype(np.uint16)) for seed in range(2)]
    settings, passes = {"labels": "ship", "threshold": 0.0}, []
    detector.model.image_encoder.register_forward_hook(lambda *_: passes.append(None))

    def search(**more):
        passes.clear()
        with journal.Journal.beside(Path("out.json")) as kept:
            return skyground.detect(paths, model=detector, **{"resume": kept, **settings, **more})

    interrupted(search, after=5)
    times = Path("0.tif").stat()
    if change in ("pixels", "place"):
        place = {"crs": "EPSG:32634"} if change == "place" else {}
        write_raster("0.tif", noise(60, 200, 9 * (change == "pixels")).astype(np.uint16), **place)
        os.utime("0.tif", ns=(times.st_atime_ns, times.st_mtime_ns))
    elif change == "weights":
        detector.model.decoder.class_heads[-1].bias.weight.data += 0.1
    elif change == "config":
        detector.model.config.nms_threshold = 0.1
    elif change != "nothing":
        settings[change] = {"threshold": 0.2, "labels": "boats", "stretch": "0,300"}[change]
    resumed, spent = search(), len(passes)
    assert not list(Path().glob(".*"))
    fresh = search(resume=False)
    assert (resumed.rows, resumed.notes) == (fresh.rows, fresh.notes)
    assert spent < len(passes) if change in ("nothing", "pixels", "place") else spent == len(passes)


def test_python_goes_on_by_itself_and_leaves_nothing(perfect):
    def search(**options):
        perfect.tiles_seen = 0
        return skyground.detect("in", "ship", perfect, **options).rows, perfect.tiles_seen

    expected, every = search()
    interrupted(search, after=12)
    assert len(list(Path("jobs").iterdir())) == 1
    rows, searched = search()
    assert rows == expected and searched <= every - 10
    assert not list(Path("jobs").iterdir())


def test_a_journal_that_is_damaged_or_cannot_be_written_stops_no_search(run_perfect, monkeypatch):
    monkeypatch.setattr(journal, "SECONDS_AT_RISK", 0)
    journal.Journal.beside(Path("out.json")).path.write_bytes(b"not a database" * 99)
    assert run_perfect("in", "--out", "out.json")[0] == 0 and not list(Path().glob(".*"))
    monkeypatch.setenv("SKYGROUND_JOBS", "out.json/jobs")
    status, out, err = run_perfect("in")
    assert (status, out, err.count("would lose its work")) == (0, Path("out.json").read_text(), 1)


@needs_fork
@pytest.mark.parametrize("fault", [None, "file", "model"])
def test_two_processes_share_one_scene_and_give_one_processs_result(fault, run_perfect, perfect):
    if fault == "file":
        os.truncate("in/130_130.tif", 60_000)
    status = run_perfect("in", "--out", "one.json")[0]
    every, perfect.tiles_seen = perfect.tiles_seen, 0
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def work(rank):
        ranks = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "OMP_NUM_THREADS": 1}
        network = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
        os.environ.update({name: str(value) for name, value in {**ranks, **network}.items()})
        PartialState._reset_state()
        torch.cuda.is_available = lambda: False
        if fault == "model" and rank:
            perfect._detect_tiles = lambda *given, own=perfect._detect_tiles: (
                own(*given) if given[-1][0].view.source.width < 200 else 1 / 0
            )
        try:
            main(["detect", "--labels", "ship", "in", "--out", "two.json"])
        finally:
            Path(f"seen-{rank}").write_text(str(perfect.tiles_seen))

    processes = [forked(work, rank) for rank in range(2)]
    for process in processes:
        process.join(60)
    assert [process.exitcode for process in processes] == [int(status or fault == "model"), 0]
    one, two = (Path(name).read_text().splitlines() for name in ("one.json", "two.json"))
    if fault == "model":
        assert two[1:-1] == [line for line in one if "photo" in line]
    else:
        seen = [int(Path(f"seen-{rank}").read_text()) for rank in range(2)]
        assert two == one and sum(seen) == every and min(seen) > 0.4 * every
