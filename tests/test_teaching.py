"""`skyground teach`, with a tiny detector. test_tutorial.py shows that a lesson learns."""

import json

import numpy as np
import pytest
import shapely
from conftest import saved
from helpers import noise, tiny_rs_dino, write_raster
from perfect import cut_up, write_area
from PIL import Image
from rasterio.transform import from_origin
from test_lessons import NANO, OLD, SMALLEST

import skyground
from skyground.processing import Detections, Vocabulary
from skyground.scene.area_files import read_area
from skyground.teaching import course, exercises, tuning
from skyground.teaching.course import Course
from skyground.teaching.examples import read_examples
from skyground.teaching.guesses import guess, unmarked
from skyground.teaching.marks import OTHER, RIGHT, UNSURE, WRONG
from skyground.teaching.store import load_subjects
from skyground.training.crops import FILL

BOXES = [[4 + 36 * column, 6 + 40 * row, 34 + 36 * column, 36 + 40 * row] for row in range(2) for column in range(3)]
NOTHING = Vocabulary({}, {})


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("start"), *tiny_rs_dino(**NANO, **SMALLEST, trained_labels=OLD, threshold=0.9))


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(noise(96, 128)).save("photo.png")
    small = tuning.Method(augmentation=exercises.AUGMENTATION.changed_by({"crop_size": 64}))
    monkeypatch.setattr(tuning, "Method", lambda: small)


def write_rows(label, right=(), wrong=(), image="photo.png"):
    rows = [
        {
            "image": image,
            "label": label,
            "box": dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)),
            "wrong": is_wrong,
        }
        for boxes, is_wrong in ((right, False), (wrong, True))
        for box in boxes
    ]
    with open("rows.json", "w") as file:  # noqa: PTH123
        json.dump(rows, file)
    return "rows.json"


def boxes_of(subject, verdict):
    marks = [chip.marks_on_source() for chip in subject.chips]
    return sorted(box for own in marks for box in own.boxes[own.are(verdict)].round().tolist())


def test_a_class_is_taught_under_any_name_and_the_others_stay(run, start, tmp_path):
    rows = write_rows("Ding-7 飞", BOXES)
    status, out, err = run("teach", "photo.png", "--examples", rows, "--model", start, "--out", "mine", "--steps", 3)
    assert status == 0 and "held-out examples: finds" in out and "of 1 right" in out and "of 6 right" in out, err
    assert run("export", "--model", "mine", "--out", "shared")[0] == 0
    assert not list((tmp_path / "shared").rglob("*.png"))  # the user's imagery is not handed on
    before, after = (skyground.pipeline(model=model) for model in (start, "shared"))
    [outcome] = after.outcomes(["photo.png"], ["ship", "Ding-7 飞"], threshold=0)
    assert not outcome.notices and {row["label"] for row in outcome.unwrap()} >= {"Ding-7 飞"}
    assert after("photo.png", list(OLD), threshold=0) == before("photo.png", list(OLD), threshold=0)


def test_teaching_again_adds_and_the_newer_mark_holds(start, tmp_path):
    skyground.teach("photo.png", write_rows("pad", BOXES[:2]), "mine", start, steps=1)
    skyground.teach("photo.png", write_rows("hut", BOXES[4:]), "mine", steps=1)
    huts = skyground.pipeline(model="mine")("photo.png", "hut", threshold=0)
    (tmp_path / "photo.png").rename("renamed.png")
    rows = write_rows("Pads", BOXES[2:4], BOXES[:1], "renamed.png")
    [result] = skyground.teach("renamed.png", rows, "mine", steps=1).classes
    pad, finder = load_subjects(tmp_path / "mine")["pad"], skyground.pipeline(model="mine")
    assert (boxes_of(pad, RIGHT), boxes_of(pad, WRONG)) == (sorted(BOXES[1:4]), BOXES[:1])
    assert (result.examples.right, result.examples.wrong, len(finder.model.lessons)) == (3, 1, 2)
    assert huts and finder("renamed.png", "hut", threshold=0) == huts


def test_a_trained_class_is_corrected_by_one_lesson_however_often(start, monkeypatch):
    seen = Detections(np.array(BOXES[:3], float), np.array([0.91, 0.95, 0.99]), np.zeros(3, int))
    monkeypatch.setattr(course, "as_detections", lambda *_: seen)
    [result] = skyground.teach("photo.png", write_rows("boat", BOXES[2:3]), "mine", start, steps=1).classes
    assert result.held_out is None and "nothing to teach" in str(result)
    skyground.teach("photo.png", write_rows("ship", wrong=BOXES[:1]), "mine", steps=1)
    [lesson] = skyground.pipeline(model="mine").model.config.lessons
    assert lesson["lesson_roles"] == {"wrong: ship": "drops"}
    skyground.teach("photo.png", write_rows("ship", BOXES[5:]), "mine", steps=1)
    [lesson] = skyground.pipeline(model="mine").model.config.lessons
    assert lesson["lesson_roles"] == {"wrong: ship": "drops", "ship": "adds"}


def test_held_out_examples_are_neither_targets_nor_background_until_they_are_checked(start, monkeypatch):
    stages = []

    class Noting(exercises.Exercises):
        def __init__(self, chips, marks, *others):
            stages.append([int(marks[0].are(verdict).sum()) for verdict in (RIGHT, UNSURE)])
            super().__init__(chips, marks, *others)

    monkeypatch.setattr(tuning, "Exercises", Noting)
    skyground.teach("photo.png", write_rows("pad", BOXES), "mine", start, steps=3)
    assert stages[-1] == [6, 0] and stages[:-1] == [[5, 1]] * (len(stages) - 1)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (("pad", [], BOXES), [], "'pad' needs at least one right box"),
        (("object", BOXES), [], "cannot be a class's name"),
        (("pad, hut", BOXES), [], "a list of labels"),
        (("pad", [[500, 500, 520, 520]]), [], "none of its examples lies on an image"),
        (("pad", BOXES, [], "other.png"), [], "its rows are of other images"),
        (("pad", BOXES), ["--area", "15,45,16,46"], "an area cannot be laid on it"),
        (("pad", BOXES), ["--out", "."], "exists and is not an empty folder"),
    ],
)
def test_a_mistake_gets_one_line(run, start, tmp_path, rows, options, message):
    status, _, err = run(
        "teach", "photo.png", "--examples", write_rows(*rows), "--model", start, "--out", "mine", *options
    )
    assert status == 1 and message in err.splitlines()[-1] and not (tmp_path / "mine").exists()


def test_a_taught_folder_loses_neither_its_lessons_nor_the_users_files(start, tmp_path):
    rows = write_rows("pad", BOXES[:1])
    skyground.teach("photo.png", rows, "mine", start, steps=1)
    with pytest.raises(FileExistsError, match="holds a taught model"):
        skyground.teach("photo.png", rows, "mine", start, steps=1)
    (tmp_path / "mine/notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="no other files"):
        skyground.teach("photo.png", rows, "mine", steps=1)


def subject_from(paths, layer, area=None, name="pad"):
    """Its chips, without any training."""
    model, processor = tiny_rs_dino(**NANO, **SMALLEST, trained_labels=OLD)
    own = Course(model, processor, {}, area, {})
    images = own.enrol(read_examples(paths, layer, area, NOTHING), layer)[name]
    own._add_chips(own.subjects[name], images)
    return own.subjects[name]


def test_a_mark_on_overlapping_tiles_is_one_example_on_its_own_pixels(tmp_path):
    pixels = np.full((200, 200, 3), 40, np.uint8)
    boxes = [(10, 10, 24, 24), (90, 20, 104, 34), (110, 92, 124, 106), (50, 50, 64, 64)]
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = 250
    layer = write_area(tmp_path / "pads.gpkg", [shapely.box(*box) for box in boxes], label=["pad"] * 3 + ["hut"])
    subject = subject_from(cut_up(tmp_path / "tiles", pixels, 120, overlap=40), layer)
    assert subject.count(RIGHT) == 3 and subject.count(OTHER) == 1
    assert (subject.scale, subject.resolution) == pytest.approx((2, 0.25), rel=0.01)
    for chip in subject.chips:
        for box in chip.marks.boxes[chip.marks.are(RIGHT)]:
            assert np.asarray(chip.image.crop(box.round().tolist())).mean() > 220


def test_only_the_area_is_learnt_from(tmp_path):
    raster = write_raster(tmp_path / "a.tif", np.full((100, 200, 3), 200, np.uint8))
    layer = write_area(tmp_path / "pads.gpkg", shapely.box([10, 150], 10, [40, 180], 40), label=["pad"] * 2)
    area = read_area(write_area(tmp_path / "area.gpkg", [shapely.box(0, 0, 100, 100)], name=["west"]))
    [chip] = (subject := subject_from([raster], layer, area)).chips
    assert boxes_of(subject, RIGHT) == [[10, 10, 40, 40]]
    assert (np.asarray(chip.image)[:, :99] == 200).all() and (np.asarray(chip.image)[:, 101:] == FILL).all()


def test_a_lesson_sees_every_raster_at_its_examples_resolution(start, tmp_path):
    write_raster(tmp_path / "a.tif", noise(56, 56))
    write_raster(tmp_path / "fine.tif", noise(224, 224), transform=from_origin(500_000, 5_000_000, 0.125, 0.125))
    skyground.teach("a.tif", write_rows("pad", [[10, 10, 24, 24]], image="a.tif"), "mine", start, steps=1)
    finder, sizes = skyground.pipeline(model="mine"), []
    finder.model.lessons[0].image_encoder.register_forward_hook(lambda _, inputs, __: sizes.append(inputs[0].shape[2]))
    for image in ("a.tif", "fine.tif", noise(56, 56)):
        sizes.clear()
        next(finder.outcomes([image], "pad")).unwrap()
        assert sizes[0] == 128 and sizes.count(128) == 1


def test_a_large_layer_takes_only_so_much_ground(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(course, "MOST_CHIPS", 2)
    write_raster(tmp_path / "a.tif", noise(40, 4000))
    boxes = [[left, 5, left + 30, 35] for left in range(0, 4000, 700)]
    write_rows("pad", boxes[1:], boxes[:1], "a.tif")
    subject = subject_from([tmp_path / "a.tif"], tmp_path / "rows.json")
    assert (subject.count(WRONG), subject.count(RIGHT)) == (1, 1) and "left out 4 examples" in capsys.readouterr().err


def test_unmarked_boxes_are_guessed_only_where_some_score_as_the_examples_do():
    boxes = np.array([[20.0 * place, 0, 20 * place + 10, 10] for place in (0, 1, 1.1, 2, 3, 4)])
    found = Detections(boxes, np.array([0.9, 0.8, 0.75, 0.6, 0.5, 0.4]), np.zeros(6, int))
    candidates = unmarked(found, boxes[:1])
    assert candidates.scores.tolist() == [0.8, 0.6, 0.5, 0.4]
    [crowded], [sparse] = (guess([candidates], least_score, doubtful_share=2) for least_score in (0.7, 0.85))
    assert (crowded.alike[:, 0].tolist(), crowded.doubtful[:, 0].tolist()) == ([20], [40, 60])
    assert not len(sparse.alike) and not len(sparse.doubtful)
