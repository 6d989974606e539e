"""Labels as real tools export them, and as they go wrong."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from label_writers import NAMES, coco_content, dota_text, objects_by_image, voc_text, write_files, yolo_text
from PIL import ExifTags, Image

from skyground.data.builder import load_labelled
from skyground.processing import open_image

SIZE = (200, 100)
SHIP, PLANE = [("ship", [90, 40, 110, 60])], [("airplane", [10, 10, 30, 20])]
YOLO, OTHER_YOLO, VOC = yolo_text(SHIP, SIZE), yolo_text(PLANE, SIZE), voc_text(SHIP, SIZE)
CLASSES, YAML = "\n".join(NAMES), f"names: {NAMES}\n"
ONE_YOLO = {"images/a.jpg": SIZE, "labels/a.txt": YOLO}
TWO_PARTS = {
    "train/images/a.jpg": SIZE,
    "train/labels/a.txt": OTHER_YOLO,
    "valid/images/a.jpg": SIZE,
    "valid/labels/a.txt": YOLO,
}
TURNED = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"


def coco(name, objects=SHIP, size=SIZE, **extra):
    return coco_content({name: (objects, size)}, **extra)


# Each has one image with SHIP in the split: the layout, the split, that image, and the other files.
EXPORTS = {
    "roboflow": ("yolo", "val", "valid/images/a.jpg", {**TWO_PARTS, "data.yaml": YAML + "val: ../valid/images"}),
    "paths of another machine": (
        *("yolo", "test", "valid/images/a.jpg"),
        {**TWO_PARTS, "data.yaml": YAML + "path: /content/gone\ntest: ['D:\\set\\valid\\images']"},
    ),
    "lists in the yaml": (
        *("yolo", "train", "images/train/1.jpg"),
        {
            "data.yaml": YAML + "train: images/fit.txt\nval: images/check.txt",
            "images/fit.txt": "./train/1.jpg",
            "images/check.txt": "./train/2.jpg",
            "images/train/2.jpg": SIZE,
            "labels/train/1.txt": YOLO,
            "labels/train/2.txt": OTHER_YOLO,
        },
    ),
    "a sample yaml beside ours": (
        *("yolo", "all", "images/a.jpg"),
        {**ONE_YOLO, "coco128.yaml": "names: [person, bicycle]", "data.yaml": YAML},
    ),
    "only one yaml leads anywhere": (
        *("yolo", "train", "images/a.jpg"),
        {**ONE_YOLO, "coco8.yaml": "names: [a, b]\ntrain: images/train", "port.yaml": YAML + "train: images"},
    ),
    "a run's plots and predictions": (
        *("yolo", "all", "images/a.jpg"),
        {
            **ONE_YOLO,
            "data.yaml": YAML,
            "runs/detect/train/results.png": SIZE,
            "runs/detect/predict/a.jpg": SIZE,
            "runs/detect/predict/labels/a.txt": OTHER_YOLO,
        },
    ),
    "pose": (
        *("yolo", "all", "a.jpg"),
        {"a.txt": "1 0.5 0.5 0.1 0.2 0.46 0.42 0.54 0.58", "data.yaml": YAML + "kpt_shape: [2, 2]"},
    ),
    "undeclared pose": ("yolo", "all", "a.jpg", {"a.txt": "1 .5 .5 .1 .2 .46 .42 2 0 0 0", "classes.txt": CLASSES}),
    "oriented": ("yolo", "all", "a.jpg", {"a.txt": "1 .5 .4 .55 .5 .5 .6 .45 .5", "classes.txt": CLASSES}),
    "roboflow darknet": ("yolo", "train", "train/a.jpg", {"train/a.txt": YOLO, "train/_darknet.labels": CLASSES}),
    "labelimg": (
        *("yolo", "train", "train/a.jpg"),
        {"train/a.txt": YOLO, "train/classes.txt": CLASSES, "classes.txt": "dog\ncat"},
    ),
    "cvat yolo": (
        *("yolo", "train", "obj_train_data/a.jpg"),
        {
            "obj_train_data/a.txt": YOLO,
            "obj.names": CLASSES,
            "coco.names": "person\nbicycle",
            "obj.data": "classes = 3\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/\n",
            "train.txt": "data/obj_train_data/a.jpg",
        },
    ),
    "label studio yolo": (
        *("yolo", "all", "images/my port.jpg"),
        {"labels/0a1b2c3d-my%20port.txt": YOLO, "classes.txt": CLASSES, "notes.json": {}},
    ),
    "fiftyone yolo": (
        *("yolo", "val", "images/val/a.jpg"),
        {"labels/val/a.txt": YOLO, "dataset.yaml": YAML + "path: /tmp/gone\nval: ./images/val/"},
    ),
    "flat labels": ("yolo", "train", "images/train/a.jpg", {"labels/a.txt": YOLO, "classes.txt": CLASSES}),
    "roboflow voc": (
        "voc",
        "val",
        "valid/a.jpg",
        {"valid/a.xml": VOC, "train/a.jpg": SIZE, "train/a.xml": voc_text([])},
    ),
    "cvat voc": (
        *("voc", "default", "JPEGImages/day/a.jpg"),
        {
            "Annotations/day/a.xml": voc_text([("ship", [90, 40, 110, 60])], SIZE, TURNED),
            "ImageSets/Main/default.txt": "day/a",
            "SegmentationClass/day/a.png": SIZE,
        },
    ),
    "fiftyone voc": ("voc", "all", "data/a.jpg", {"labels/a.xml": VOC}),
    "arcgis": ("voc", "all", "images/a.tif", {"labels/a.xml": VOC, "images/a.tif.xml": "<metadata/>"}),
    "rolabelimg": (
        *("voc", "all", "a.jpg"),
        {
            "a.xml": "<annotation><object><name>ship</name><robndbox><cx>100</cx><cy>50</cy><w>20</w><h>20</h>"
            "<angle>1.5707963</angle></robndbox></object></annotation>"
        },
    ),
    "label studio coco": ("coco", "all", "images/a.jpg", {"result.json": coco("..\\..\\media\\upload\\4\\a.jpg")}),
    "cvat coco": ("coco", "all", "images/default/a.jpg", {"annotations/instances_default.json": coco("a.jpg")}),
    "fiftyone coco": (
        *("coco", "val", "validation/data/a.jpg"),
        {"validation/labels.json": coco("a.jpg"), "train/labels.json": coco("a.jpg", PLANE), "train/data/a.jpg": SIZE},
    ),
    "the coco download": (
        *("coco", "val", "val2017/a.jpg"),
        {"annotations/instances_val2017.json": coco("a.jpg"), "annotations/captions_val2017.json": {}},
    ),
    "scores beside coco": ("coco", "all", "a.jpg", {"mine.json": coco("a.jpg"), "metrics.json": {"mAP": 1}}),
    "outlines alone": (
        *("coco", "all", "a.jpg"),
        {"mine.json": coco("a.jpg", bbox=[], segmentation=[[90, 40, 110, 50, 100, 60]])},
    ),
    "drawn backwards": ("coco", "all", "a.jpg", {"mine.json": coco("a.jpg", bbox=[110, 60, -20, -20])}),
    "roboflow obb": (
        *("dota", "val", "valid/images/a.jpg"),
        {"valid/labelTxt/a.txt": dota_text(SHIP), "train/images/a.jpg": SIZE, "train/labelTxt/a.txt": ""},
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_loads_whole_and_with_nothing_to_remark(export, tmp_path):
    layout, split, image, files = EXPORTS[export]
    data = load_labelled(layout, write_files(tmp_path, {image: SIZE, **files}), split)
    assert objects_by_image(data, tmp_path) == {image: SHIP}
    assert not data.remarks


def beside_a_sound_image(layout, files):
    sound = {"yolo": {"ok.txt": YOLO, "classes.txt": CLASSES}, "voc": {"ok.xml": VOC}}[layout]
    return layout, {"ok.jpg": SIZE, "a.jpg": SIZE, **sound, **files}


def voc_case(*boxes, size=SIZE):
    return beside_a_sound_image("voc", {"a.xml": voc_text([("ship", box) for box in boxes], size)})


# What a.jpg ends up with (None if it is left out), and what the notice says.
FLAWS = {
    "no label file": (beside_a_sound_image("yolo", {}), [], "as background: .*a.jpg"),
    "a misnamed label file": (beside_a_sound_image("yolo", {"a_.txt": YOLO}), None, "no image pairs with: .*a_.txt"),
    "two images for one file": (beside_a_sound_image("voc", {"a.xml": VOC, "a.png": SIZE}), SHIP, "serves .*a.png"),
    "no voc file": (beside_a_sound_image("voc", {}), None, "no label file: .*a.jpg"),
    "a score": (beside_a_sound_image("yolo", {"a.txt": "1 .5 .5 .1 .2 .93"}), SHIP, "last number .*a.txt"),
    "repeated": (beside_a_sound_image("yolo", {"a.txt": YOLO * 2}), SHIP, "1 box given twice: .*a.txt"),
    "off the image": (beside_a_sound_image("yolo", {"a.txt": YOLO + "1 1.5 .5 .1 .1"}), SHIP, "outside .*a.txt"),
    "over the edge": (voc_case([190, -9, 230, 60]), [("ship", [190, 0, 200, 60])], "cut 1 box .*a.xml"),
    "all off the image": (voc_case([300, 40, 320, 60]), None, "every box outside .*a.xml"),
    "swapped corners": (voc_case([110, 40, 90, 60], size=(0, 0)), None, "may be x, y, width, height .*a.xml"),
    "surely swapped": (voc_case([130, 40, 110, 60]), [("ship", [110, 40, 130, 60])], "swapped corners .*a.xml"),
    "resized": (voc_case([900, 400, 1100, 600], size=(2000, 1000)), SHIP, "rescaled .*a.xml"),
    "a wrong size": (voc_case([90, 40, 110, 60], size=(100, 50)), SHIP, "as written.*a.xml"),
    "cropped or stretched": (voc_case([90, 40, 110, 60], size=(400, 400)), None, "another shape .*a.xml"),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_is_mended_or_left_out_and_its_file_is_named_from_the_cache_too(flaw, tmp_path, capsys):
    (layout, files), expected, message = FLAWS[flaw]
    write_files(tmp_path, files)
    load_labelled(layout, tmp_path, "all", quiet=True)
    assert str(tmp_path) not in capsys.readouterr().err
    data = load_labelled(layout, tmp_path, "all")
    assert objects_by_image(data, tmp_path).get("a.jpg") == expected
    assert re.search(message, capsys.readouterr().err) and re.search(message, "\n".join(data.summary()))


CORNERS = [("ship", [x, 40, 2 * x + 20, 100]) for x in range(100, 150, 10)]
REFUSALS = {
    "two class lists": ("yolo", {**ONE_YOLO, "a.yaml": YAML, "b.yaml": "names: [x, y]"}, "a.yaml and .*b.yaml"),
    "a lost folder": ("yolo", {**ONE_YOLO, "data.yaml": YAML + "train: ../train/images"}, "data.yaml: train is"),
    "a lost list": ("yolo", {**TWO_PARTS, "data.yaml": YAML + "train: fit.txt"}, "data.yaml: train is 'fit.txt'"),
    "a listed image of another folder": (
        "voc",
        {"x/a.jpg": SIZE, "x/a.xml": VOC, "y/b.jpg": SIZE, "y/b.xml": VOC, "train.txt": "y/a.jpg"},
        "train.txt: 'y/a.jpg' is not in",
    ),
    "sizes for corners": (
        "voc",
        {"train/a.jpg": SIZE, "train/a.xml": voc_text([("ship", [90, 40, 20, 20])])},
        "x, y, width, height .*a.xml",
    ),
    "corners for sizes": ("coco", {"a.jpg": SIZE, "train.json": coco("a.jpg", CORNERS)}, "train.json: .*like corners"),
    "cvat's own xml": (
        "voc",
        {"Annotations/train/a.xml": "<annotations><image/></annotations>"},
        "a.xml: is not a Pas",
    ),
    "our rows as coco": ("coco", {"train.json": [{"image": "a.jpg"}]}, "train.json: is not a COCO file.*vector"),
    "one image for two": (
        "coco",
        {"a.jpg": SIZE, "train.json": coco_content({"/may/a.jpg": (SHIP, SIZE), "/june/a.jpg": (PLANE, SIZE)})},
        "train.json: .*both lead to",
    ),
    "a layer as the dataset": ("maps/port.gpkg", {}, "port.gpkg: .*layout is vector"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_cannot_be_read_one_way_is_refused_by_name(case, tmp_path):
    layout, files, message = REFUSALS[case]
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_labelled(layout, write_files(tmp_path, files), "train")


def test_a_missing_image_never_takes_its_namesake_in_another_split(tmp_path):
    write_files(tmp_path, {"train/a.jpg": SIZE, "val/b.jpg": SIZE, "val.json": coco("a.jpg")})
    with pytest.raises(FileNotFoundError, match=r"a\.jpg: this image is labelled but missing"):
        load_labelled("coco", tmp_path, "val").check_images()


def test_all_joins_the_splits_of_coco(tmp_path):
    files = {f"{part}/_annotations.coco.json": coco("a.jpg") for part in ("train", "valid")}
    write_files(tmp_path, {**files, "train/a.jpg": SIZE, "valid/a.jpg": SIZE})
    assert objects_by_image(load_labelled("coco", tmp_path, "all"), tmp_path) == {
        "train/a.jpg": SHIP,
        "valid/a.jpg": SHIP,
    }


def test_a_yaml_may_point_outside_its_folder(tmp_path):
    write_files(tmp_path, {**TWO_PARTS, "config/data.yaml": YAML + "path: ..\nval: valid/images"})
    assert objects_by_image(load_labelled("yolo", tmp_path / "config", "val"), tmp_path) == {"valid/images/a.jpg": SHIP}


def test_voc_in_a_declared_encoding(tmp_path):
    text = '<?xml version="1.0" encoding="GB2312"?>' + VOC.replace("ship", "汽车")
    write_files(tmp_path, {"a.jpg": SIZE, "a.xml": text.encode("gb2312")})
    assert load_labelled("voc", tmp_path, "all").classes == ["汽车"]


def test_a_turned_coco_box_becomes_its_bounds(tmp_path):
    content = coco("a.jpg", [("ship", [70, 45, 130, 55])], attributes={"rotation": 30})
    [row] = load_labelled("coco", write_files(tmp_path, {"a.jpg": SIZE, "all.json": content}), "all").rows
    turned = shapely.affinity.rotate(shapely.box(70, 45, 130, 55), 30)
    np.testing.assert_allclose(row["boxes"], [turned.bounds])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_on_stored_pixels_follow_the_exif_turn(orientation, tmp_path):
    photo, tags, stored = Image.new("RGB", SIZE), Image.Exif(), io.BytesIO()
    photo.paste("white", (150, 10, 170, 40))
    tags[ExifTags.Base.Orientation] = orientation
    photo.save(stored, "PNG", exif=tags)
    write_files(tmp_path, {"a.png": stored.getvalue(), "all.json": coco("a.png", [("ship", [150, 10, 170, 40])])})
    [row] = load_labelled("coco", tmp_path, "all").rows
    with open_image(row["image"]) as shown:
        assert row["boxes"] == [list(shown.read((0, 0, shown.width, shown.height)).convert("L").getbbox())]


def test_a_resized_image_refreshes_the_cache(tmp_path):
    write_files(tmp_path, {"a.bmp": (200, 100), "a.txt": YOLO, "classes.txt": CLASSES})
    load_labelled("yolo", tmp_path, "all")
    write_files(tmp_path, {"a.bmp": (100, 200)})  # as many bytes
    np.testing.assert_allclose(load_labelled("yolo", tmp_path, "all").rows[0]["boxes"], [[45, 80, 55, 120]])


@pytest.mark.parametrize(
    ("neighbour", "split", "count"), [("", "test", 15), ("-v1.5", "test", 16), ("", "test:v2.0", 18)]
)
def test_dotas_unlabelled_split_has_the_classes_of_its_version(neighbour, split, count, tmp_path):
    write_files(tmp_path, {"test/images/a.png": SIZE, f"train/labelTxt{neighbour}/b.txt": ""})
    assert len(load_labelled("dota", tmp_path, split).classes) == count


def stems_in(root, split):
    return [Path(image).stem for image in load_labelled("images", root, split).rows["image"]]


def test_the_holdout_is_every_tenth_image_with_its_copies(tmp_path):
    endings = ("_jpg.rf.0a", "_jpg.rf.1b", "_aug_1")
    write_files(tmp_path, {f"{number:02}{ending}.png": (4, 4) for number in range(16) for ending in endings})
    held_out = stems_in(tmp_path, "all:holdout")
    assert set(held_out) == {number + ending for number in ("05", "15") for ending in endings}
    assert stems_in(tmp_path, "all:fit") == [stem for stem in stems_in(tmp_path, "all") if stem not in held_out]


def test_a_few_images_still_have_a_holdout(tmp_path):
    write_files(tmp_path, {"a.png": SIZE, "b.png": SIZE})
    assert (stems_in(tmp_path, "all:fit"), stems_in(tmp_path, "all:holdout")) == (["a"], ["b"])


def test_the_summary_describes_the_rows_that_the_set_holds(tmp_path):
    files = {"a.txt": YOLO * 2 + OTHER_YOLO, "b.txt": YOLO, "c.txt": "", "classes.txt": CLASSES}
    data = load_labelled("yolo", write_files(tmp_path, {**files, "a.jpg": SIZE, "b.jpg": SIZE, "c.jpg": SIZE}), "all")
    assert data.summary() == [
        "3 images (1 with no boxes), 3 boxes",
        "airplane 1, ship 2, storage tank 0",
        f"left out 1 box given twice: {tmp_path / 'a.txt'}",
    ]
    assert replace(data, rows=data.rows.select([1]), classes=["ship"]).summary() == ["1 image, 1 box", "ship 1"]
