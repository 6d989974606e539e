"""A teacher's boxes for the classes that a source leaves unlabelled."""

import numpy as np
import pytest
from PIL import Image

from skyground.data.builder import load_labelled
from skyground.training.model_labels import fill_in, vote
from skyground.training.recipe import FillIn, Recipe

BOX = [10.0, 20.0, 30.0, 50.0]


def test_a_view_that_misses_an_object_counts_against_it():
    first = np.array([BOX, [100, 100, 120, 120]]), np.array([0.8, 0.6])
    second = np.array([BOX, np.add(BOX, 1)]), np.array([0.6, 0.5])
    assert list(vote([first, second])) == [(pytest.approx(0.7), BOX), (pytest.approx(0.3), [100, 100, 120, 120])]


def test_the_views_agree_on_a_perfect_teachers_boxes_and_a_second_run_reads_them(perfect, tmp_path):
    pixels = np.zeros((80, 60, 3), np.uint8)
    pixels[20:50, 10:30] = 255
    (tmp_path / "images").mkdir()
    Image.fromarray(pixels).save(tmp_path / "images" / "a.png")
    data, wanted = load_labelled("images", tmp_path / "images", "all"), {"ship": FillIn(scales=[1, 2])}
    [row] = fill_in(data, wanted, lambda: perfect, "perfect", tmp_path).rows
    assert (row["labels"], row["crowds"]) == (["ship"], [False])
    np.testing.assert_allclose(row["boxes"], [BOX], atol=0.6)
    assert list(fill_in(data, wanted, None, "perfect", tmp_path).rows) == [row]


def test_filling_in_needs_a_teacher():
    with pytest.raises(ValueError, match="needs a `teacher`"):
        Recipe(output_dir="-", sources={"a": {"dataset": "images", "fill_in": {"ship": {}}}})
