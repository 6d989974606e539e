"""What the ranker asks of a detector that has classes with kinds, and an image-text model for other nouns."""

import pytest
from test_naming import SCENE, ColourModel, by_place, detector, unreachable  # noqa: F401

import skyground
from skyground.processing import pipeline_naming

pytestmark = pytest.mark.filterwarnings("ignore::skyground.SkygroundWarning")


@pytest.fixture(scope="module")
def ranker():
    loaded = skyground.pipeline("visual-grounding")
    return {"model": loaded.model, "processor": loaded.processor}


@pytest.fixture
def ground(ranker, detector):  # noqa: F811
    """From the left, the scene has a red car, a blue car, a red bus, a doubtful car and a green tractor."""
    return skyground.pipeline("visual-grounding", **ranker, detector=detector)


def test_sentences_share_one_run_for_their_own_classes_and_only_a_new_class_needs_another(ground, monkeypatch):
    asked, outcomes = [], ground.detector.outcomes

    def noting(images, labels, **options):
        asked.append(set(labels))
        return outcomes(images, labels, **options)

    monkeypatch.setattr(ground.detector, "outcomes", noting)
    assert by_place(ground(SCENE, text=["the bus", "the leftmost car"])) == {2: "bus", 0: "car"}
    assert by_place([ground(SCENE, text="the second vehicle from the left")]) == {1: "vehicle"}
    assert ground(SCENE, text="the car nearest the ship")["doubt"] == "nothing fits"
    ground(SCENE // 2, text=["the ship", "the bus"])
    vehicles = {"vehicle", "car", "bus"}
    assert asked == [vehicles, {"ship"}, {"ship", *vehicles}]


def test_an_untrained_noun_is_found_and_marked(ground):
    rows = ground(SCENE, text=["the tractor", "the car nearest the tractor"])
    assert by_place(rows) == {4: "tractor", 1: "car"}
    assert [row["doubt"] for row in rows] == ["untrained label"] * 2


def test_a_narrower_noun_gets_its_own_boxes_or_else_those_of_its_class(ground, monkeypatch):
    encode = ColourModel.encode_texts

    def as_blue_and_green(model, texts):
        return encode(model, [text.replace("police", "blue").replace("rental", "tractor") for text in texts])

    monkeypatch.setattr(ColourModel, "encode_texts", as_blue_and_green)
    police, neighbour = ground(SCENE, text=["the leftmost police car", "the car nearest the police car"])
    assert by_place([police]) == {1: "police car"} and by_place([neighbour]) == {0: "car"}
    rental = ground(SCENE, text="the leftmost rental car")
    assert by_place([rental]) == {0: "car"} and rental["doubt"] == "similar label"


def test_without_the_image_text_model_the_other_sentences_are_still_answered(ground, monkeypatch):
    monkeypatch.setattr(pipeline_naming, "fetch", unreachable)
    with pytest.warns(skyground.UntrainedLabelWarning, match="did not search for 'giraffe'"):
        giraffes, buses = ground(SCENE, text=["the giraffe", "the bus"], plurals=True)
    assert giraffes == [] and by_place(buses) == {2: "bus"}
