import numpy as np
import pytest
from helpers import corners, noise

from skyground.processing import LowScoreWarning


def test_many_expressions_share_one_backbone_pass_and_keep_their_commas(grounder):
    texts, passes = [f"the boat, number {number}, on the left" for number in range(9)], []
    with grounder.model.image_encoder.register_forward_hook(lambda *_: passes.append(1)):
        answers = grounder(noise(90, 70), text=texts)
    assert len(passes) == 1
    assert [(answer["text"], answer["label"]) for answer in answers] == [(text, "ship") for text in texts]
    single = grounder(noise(90, 70), text=texts[5])
    assert set(single) == {"score", "text", "label", "box"}
    np.testing.assert_allclose(corners([single]), corners(answers[5:6]), atol=0.01)


def test_boxes_are_in_the_images_own_pixels(grounder):
    square, wide = (
        corners(grounder(np.full((*shape, 3), 90, np.uint8), "the ship", top_k=3)) for shape in ((64, 64), (32, 640))
    )
    assert len(square) == 3
    np.testing.assert_allclose(wide, square * [10, 0.5, 10, 0.5], atol=0.01)


def test_a_low_score_is_flagged(grounder):
    with pytest.warns(LowScoreWarning, match="too low to trust"):
        assert grounder(noise(64, 64), "the ship", threshold=1.0)["score"] < 1


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "no text"), ([], "no text"), (" ", "blank"), ("x" * 2001, "limit"), ("x " * 600, "602 tokens")],
)
def test_bad_text_is_a_clear_error(grounder, text, message):
    with pytest.raises(ValueError, match=message):
        grounder(noise(64, 64), text)
