"""The tutorial's commands, with the bundled detector and a shorter lesson."""

import json
import re
import runpy
import shlex
import sys

import numpy as np
import pyogrio
import pytest
from helpers import REPOSITORY

import skyground
from skyground.processing import iou
from skyground.teaching import teacher

PAGE = (REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8")


def test_the_tutorial_counts_a_class_that_it_teaches(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(teacher, "STEPS", 30)
    drawing, *commands = (shlex.split(block.replace("\\\n", "")) for block in re.findall("```sh\n(.*?)```", PAGE, re.S))
    monkeypatch.setattr(sys, "argv", drawing[2:])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module(drawing[2], run_name="__main__")
    for _, *arguments in commands:
        if "marked.json" in arguments:  # as the report's button writes it
            surest = skyground.detect("survey/tiles", "airplane").rows[0]
            (tmp_path / "marked.json").write_text(json.dumps([{**surest, "wrong": False}]))
        status, _, err = run(*arguments)
        assert status == 0, err

    from skyground.tutorial import DISTRICTS, EXAMPLE_COUNT, PLACE, draw_survey

    def read(file, label):
        _, bounds = pyogrio.read_bounds(file, where=f"label = '{label}'")
        return np.column_stack([*(~PLACE.transform * bounds[[0, 3]]), *(~PLACE.transform * bounds[[2, 1]])])

    assert len(read("airplanes.gpkg", "airplane")) and (tmp_path / "report.html").is_file()
    np.testing.assert_array_equal(read("count.gpkg", "airplane"), read("airplanes.gpkg", "airplane"))
    found, pads = read("count.gpkg", "landing pad"), draw_survey()[1]
    is_in_a_district = pads[:, 1::2].mean(1) < DISTRICTS["West"][3]
    is_found = (iou(pads[:, None], found[None]) > 0.5).any(1)
    assert is_found[EXAMPLE_COUNT:][is_in_a_district[EXAMPLE_COUNT:]].mean() > 0.7  # those that nobody marked
    assert len(found) < 2 * is_in_a_district.sum()  # loose, as the lesson is so short
