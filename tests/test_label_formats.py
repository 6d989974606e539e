"""Results as COCO and YOLO labels."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from helpers import write_raster
from perfect import cut_up, harbour, write_area
from PIL import Image
from pycocotools.coco import COCO
from scipy import ndimage

import skyground
from skyground.data.builder import load_labelled
from skyground.scene import label_images

PIXELS, BOXES = harbour()
OUTPUTS = [("coco", "out.json"), ("coco", "out"), ("yolo", "out")]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_back(format, out):
    data = load_labelled(format, ".", "out") if out.endswith(".json") else load_labelled(format, out, "all")
    return {Path(row["image"]): np.reshape(row["boxes"], (-1, 4)) for row in data.rows}, data.classes


def bright_patches(path):
    patches = ndimage.find_objects(ndimage.label(np.asarray(Image.open(path).convert("RGB"))[..., 1] > 170)[0])
    boxes = [[x.start, y.start, x.stop, y.stop] for y, x in patches]
    return sorted(box for box in boxes if min(box[2] - box[0], box[3] - box[1]) >= 2)


def assert_labels_fit_their_pictures(labels):
    for path, boxes in labels.items():
        assert sorted(boxes.round(2).tolist()) == bright_patches(path)


@pytest.mark.parametrize(("format", "out"), OUTPUTS)
def test_our_readers_get_every_image_and_box_back(format, out, run_perfect):
    for folder, seed in (("may", 1), ("june", 2)):
        Path(folder).mkdir()
        Image.fromarray(harbour(seed, 150, 100)[0]).save(f"{folder}/same name.png")
    Image.new("RGB", (60, 40)).save("classes.jpg")
    for _ in range(2):
        assert run_perfect("may", "june", "classes.jpg", "--labels", "yes", "--format", format, "--out", out)[0] == 0
    labels, classes = read_back(format, out)
    assert sorted(map(len, labels.values())) == [0, 8, 8] and classes == ["ship", "yes"][: 1 + (format == "yolo")]
    assert_labels_fit_their_pictures(labels)


@pytest.mark.parametrize(("format", "out"), OUTPUTS)
def test_each_tile_of_a_mosaic_has_all_that_it_shows(format, out, perfect):
    skyground.detect(cut_up(Path("tiles"), PIXELS, 170, 30), "ship", perfect).save(out, format)
    labels, _ = read_back(format, out)
    assert len(labels) == 9 and sum(map(len, labels.values())) > len(BOXES)
    assert_labels_fit_their_pictures(labels)


def test_a_large_deep_raster_becomes_pictures_that_any_tool_opens(perfect, monkeypatch):
    monkeypatch.setattr(label_images, "LARGEST_WHOLE", 300)
    monkeypatch.setattr(label_images, "PIECE_SIDE", 256)
    found = skyground.detect(write_raster("a.tif", PIXELS.astype(np.uint16) * 8), "ship", perfect, stretch="0,2040")
    found.save("out", "yolo")
    labels, _ = read_back("yolo", "out")
    assert sorted(path.name for path in labels) == ["a_0_0.png", "a_0_138.png", "a_196_0.png", "a_196_138.png"]
    assert_labels_fit_their_pictures(labels)


def test_ground_outside_the_area_is_not_passed_off_as_background(perfect):
    area = write_area("a.gpkg", [shapely.Polygon([(150, 150), (400, 150), (150, 320)])])
    found = skyground.detect(write_raster("a.tif", PIXELS), "ship", perfect, area=area)
    found.save("out", "coco")
    [(path, boxes)] = read_back("coco", "out")[0].items()
    whole = [box for box in bright_patches(path) if min(box[2] - box[0], box[3] - box[1]) >= 12]
    assert len(boxes) == len(found.rows) and sorted(boxes.tolist()) == whole


def test_pycocotools_reads_the_file_with_its_scores(run_perfect):
    write_raster("a.tif", PIXELS)
    Path("printed.json").write_text(run_perfect("a.tif", "--format", "coco")[1])
    coco = COCO("printed.json")
    assert coco.loadImgs(1) == [{"id": 1, "file_name": "a.tif", "width": 420, "height": 330}]
    found = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds("ship")))
    assert sorted(item["bbox"] for item in found) == sorted(
        np.hstack([BOXES[:, :2], BOXES[:, 2:] - BOXES[:, :2]]).tolist()
    )
    assert {item["score"] for item in found} == {1}


@pytest.mark.parametrize(("format", "out"), OUTPUTS)
def test_corrected_labels_are_never_replaced(format, out, run_perfect):
    command = [write_raster("a.tif", PIXELS), "--format", format, "--out", out]
    run_perfect(*command)
    if format == "coco":
        content = json.loads((path := Path(out if out.endswith(".json") else "out/annotations.json")).read_text())
        content["annotations"].pop()
        path.write_text(corrected := json.dumps(content))
    else:
        (path := Path("out/labels/a.txt")).write_text(corrected := "0 0.5 0.5 0.1 0.1\n")
    status, _, err = run_perfect(*command)
    assert (status, path.read_text()) == (1, corrected) and "with no corrections" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["a.tif", "--format", "yolo"], "name it with --out"),
        (["a.tif", "--format", "yolo", "--out", "out.json"], "go to a folder"),
        (["a.tif", "--format", "voc", "--out", "out"], "--format"),
        (["out/images", "--format", "yolo", "--out", "out"], "would overwrite an input"),
    ],
)
def test_a_wrong_destination_gets_one_line(options, message, run_perfect):
    run_perfect(write_raster("a.tif", PIXELS), "--format", "yolo", "--out", "out")
    status, _, err = run_perfect(*options)
    assert (status, len(err.splitlines())) == (1, 1) and message in err
