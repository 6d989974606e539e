import json
import subprocess
import sys

from helpers import REPOSITORY


def test_the_benchmark_compares_every_target_that_it_can(tmp_path):
    command = [sys.executable, REPOSITORY / "benchmarks/speed.py", "--rehearse", "--repeats", "1"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    report = json.loads((tmp_path / "speed.json").read_text())
    assert {row.get("not_measured") for row in report["targets"]} <= {None, "needs a GPU", "needs sahi"}
    assert all(f"| {row['work']} |" in printed for row in report["targets"]) and len(report["targets"]) == 7
    assert len(report["sizes"]) == 4 and all(size["gflops"] > 0 for size in report["sizes"].values())
    assert all(name in printed for name in report["interfaces"]) and len(report["interfaces"]) > 10
