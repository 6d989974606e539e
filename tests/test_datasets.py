import json
import os
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import datasets
import numpy as np
import pytest
from helpers import REAL_DATA, needs_real_data, noise
from PIL import Image

from skyground.data import rewriting
from skyground.data.builder import load_labelled
from skyground.data.rewriting import rewrite_captions
from skyground.data.vocabulary import natural_name

OBJECTS = [("airplane", [10.0, 20.0, 30.0, 45.0]), ("storage tank", [50.5, 5.0, 75.5, 30.0])]


def voc_file(objects):
    parts = [
        f"<object><name>{name}</name>\n<description>{text}</description>\n<bndbox>"
        + "".join(
            f"<{side}> {value} </{side}>" for side, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        )
        + "</bndbox></object>\n"
        for name, box, text in objects
    ]
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<annotation>\n{"".join(parts)}</annotation>\n'


COCO = {
    "images": [{"id": "seven", "file_name": "my scene.JPG"}],
    "categories": [{"id": 90, "name": "Storage_Tank"}, {"id": 0, "name": "airplane"}],
    "annotations": [
        {"image_id": "seven", "category_id": 0, "bbox": [10, 20, 20, 25]},
        {"image_id": "seven", "category_id": 90, "bbox": [50.5, 5, 25, 25]},
    ],
}
LAYOUTS = {  # the image, then the text files with the labels first
    "nwpu": (
        "positive image set/my scene.JPG",
        {
            "ground truth/my scene.TXT": "( 10, 20),(30,45),1 \n(50.5,5),(75.5,30),3\n",
            "splits/train.txt": "my scene.JPG\n",
        },
    ),
    "dota": (
        "train/images/my scene.JPG",
        {
            "train/labelTxt/my scene.txt": "gsd:null\n10 20 30 20 30 45 10 45 plane 0\n"
            "63 5 75.5 17 63 30 50.5 17 storage-tank\n"
        },
    ),
    "voc": (
        "JPEGImages/my scene.JPG",
        {
            "Annotations/my scene.XML": voc_file([("airplane", OBJECTS[0][1], ""), ("storagetank", OBJECTS[1][1], "")]),
            "ImageSets/Main/train.txt": "my scene\n",
        },
    ),
    "yolo": (
        "images/train/my scene.JPG",
        {
            "labels/train/my scene.txt": "0 0.2 0.65 0.2 0.5\n1 0.63 0.35 0.25 0.5\n",
            "data.yaml": "names:\n  0: plane\n  1: storage tank\n",
        },
    ),
    "coco": ("train/my scene.JPG", {"annotations/instances_train.json": json.dumps(COCO, indent=1)}),
    "expressions": (
        "my scene.JPG",
        {
            "train.jsonl": "".join(
                json.dumps({"image": "my scene.JPG", "text": "a, b", "box": box, "label": name}) + "\n"
                for name, box in OBJECTS
            )
        },
    ),
}
SAVINGS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "untidy": lambda text: "\n" + text.replace("\n", " \n\n").rstrip(),
}


def write_layout(root, name, saving=SAVINGS["clean"]):
    image, texts = LAYOUTS[name]
    for path in (image, *texts):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(50, 100)).save(root / image)
    for path, text in texts.items():
        (root / path).write_bytes(saving(text).encode())
    return root / next(iter(texts))


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_format_gives_the_same_row_however_it_was_saved(name, saving, tmp_path):
    write_layout(tmp_path / "my data", name, SAVINGS[saving])
    [row] = load_labelled(name, tmp_path / "my data", "train").rows
    assert Path(row["image"]) == tmp_path / "my data" / LAYOUTS[name][0]
    assert row["labels"] == [label for label, _ in OBJECTS]
    np.testing.assert_allclose(row["boxes"], [box for _, box in OBJECTS])


@pytest.mark.parametrize(
    ("name", "good", "bad", "place"),
    [
        ("nwpu", "),3", "),11", "line 2: class 11"),
        ("nwpu", "(75.5,30),", "", "line 2: expected"),
        ("dota", "63 5", "nan 5", "line 3: .*finite"),
        ("voc", "<ymin> 5.0 </ymin>", "", "object 2: 'bndbox/ymin'"),
        ("voc", "</annotation>", "", ".*line 10"),
        ("yolo", "1 0.63", "2 0.63", "line 2: class 2"),
        ("yolo", "0.63", "63", "line 2: .*pixels"),
        ("coco", '"category_id": 90', '"category_id": 9', "annotation 2: '9'"),
        ("coco", '"airplane"', "null", "a class needs a name"),
        ("expressions", "50.5, ", "", "line 2: expected"),
    ],
)
def test_a_broken_file_is_named_with_its_line_even_after_caching(name, good, bad, place, tmp_path):
    path = write_layout(tmp_path, name)
    load_labelled(name, tmp_path, "train")
    path.write_text(path.read_text().replace(good, bad))
    with pytest.raises(ValueError, match=f"{path.name}[,:] {place}"):
        load_labelled(name, tmp_path, "train")


def test_an_edit_refreshes_the_cache_and_flat_boxes_are_counted(tmp_path, capsys):
    path = write_layout(tmp_path, "nwpu")
    first, again = (load_labelled("nwpu", tmp_path, "train").rows for _ in range(2))
    assert first.cache_files == again.cache_files
    path.write_text(path.read_text().replace("(30,45)", "(10,45)"))
    assert load_labelled("nwpu", tmp_path, "train").rows[0]["labels"] == ["storage tank"]
    assert f"left out 1 box with no area: {path}" in capsys.readouterr().err


def test_a_name_that_fits_two_images_is_an_error(tmp_path):
    write_layout(tmp_path, "nwpu")
    shutil.copytree(tmp_path / "positive image set", tmp_path / "negative image set")
    with pytest.raises(ValueError, match="add its folder"):
        load_labelled("nwpu", tmp_path, "train")
    (tmp_path / "mine.txt").write_text("negative image set\\my scene.JPG")
    assert load_labelled("nwpu", tmp_path, str(tmp_path / "mine.txt")).rows[0]["labels"] == []


def test_dota_versions_are_never_guessed(tmp_path):
    labels = write_layout(tmp_path, "dota").parent
    shutil.copytree(labels, labels.with_name("labelTxt-v1.0"))
    labels.rename(newer := labels.with_name("labelTxt-v1.5"))
    (newer / "my scene.txt").write_text("")
    with pytest.raises(ValueError, match="add the version"):
        load_labelled("dota", tmp_path, "train")
    assert [
        len(load_labelled("dota", tmp_path, f"train:{version}").rows[0]["labels"]) for version in ("v1.0", "v1.5")
    ] == [2, 0]


def test_holdout_and_fit_divide_a_split(drawn_dataset):
    whole, fit, holdout = (
        list(load_labelled("dota", drawn_dataset, split).rows["image"]) for split in ("all", "all:fit", "all:holdout")
    )
    assert len(holdout) == 1 and sorted(fit + holdout) == whole


def test_points_crowds_and_ground_resolution_reach_the_rows(tmp_path):
    path, content = write_layout(tmp_path, "coco"), json.loads(json.dumps(COCO))
    content["images"][0]["gsd"] = 0.6
    content["annotations"][0]["point"] = [20, 32]
    content["annotations"][1]["iscrowd"] = 1
    path.write_text(json.dumps(content))
    [row] = load_labelled("coco", tmp_path, "train").rows
    assert (row["points"], row["crowds"], row["difficult"]) == ([True, False], [False, True], [False, True])
    assert row["gsd"] == 0.6
    path = write_layout(tmp_path, "dota")
    assert load_labelled("dota", tmp_path, "train").rows[0]["gsd"] is None
    path.write_text(path.read_text().replace("null", "0.25"))
    assert load_labelled("dota", tmp_path, "train").rows[0]["gsd"] == 0.25


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_set_knows_the_files_that_it_was_read_from(name, tmp_path):
    write_layout(tmp_path, name)
    assert set(load_labelled(name, tmp_path, "train").label_files) == {tmp_path / path for path in LAYOUTS[name][1]}


def test_a_folder_of_images_is_background(tmp_path):
    for name in ("voc", "yolo"):
        write_layout(tmp_path, name)
    (tmp_path / "mine.txt").write_text("train/my scene.JPG")
    assert list(load_labelled("images", tmp_path, "all").rows["labels"]) == [[], []]
    for split in ("images", "mine"):
        assert list(load_labelled("images", tmp_path, split).rows["image"]) == [str(tmp_path / LAYOUTS["yolo"][0])]


def test_class_names_match_across_datasets():
    assert {natural_name(name) for name in ("groundtrackfield", "ground-track-field", "GroundTrackField")} == {
        "ground track field"
    }
    assert natural_name("Expressway-toll-station") == "expressway toll station"


@pytest.fixture
def rsvg(tmp_path):
    for folder in ("Annotations", "JPEGImages"):
        (tmp_path / folder).mkdir()
    for number in (2, 0, 4, 1, 3):
        objects = [(name, OBJECTS[0][1], f"{name} {number} on the left") for name in ("ship", "dam")]
        (tmp_path / "Annotations" / f"{number}.xml").write_text(voc_file(objects))
        Image.fromarray(noise(50, 50)).save(tmp_path / "JPEGImages" / f"{number}.jpg")
    for split, lines in {"train": "0 2 4 5 6 9", "val": "1", "test": "8 3 7"}.items():
        (tmp_path / f"{split}.txt").write_text(lines.replace(" ", "\n"))
    return tmp_path


def texts_of(*arguments):
    return [text for texts in load_labelled(*arguments).rows["texts"] for text in texts]


def test_rsvg_splits_count_objects_over_sorted_files(rsvg, monkeypatch):
    expected, listing = [f"{name} on the left" for name in ("dam 1", "dam 3", "ship 4")], os.scandir
    assert texts_of("dior-rsvg", rsvg, "test") == expected
    monkeypatch.setattr(os, "scandir", lambda folder: reversed(list(listing(folder))))
    assert texts_of("opt-rsvg", rsvg, "test") == expected
    [sampled] = texts_of("opt-rsvg", rsvg, "all:shared")
    assert sampled.startswith("ship")


def test_rsvg_refuses_a_missing_file_and_overlapping_splits(rsvg):
    (rsvg / "Annotations" / "1.xml").rename(rsvg / "aside")
    with pytest.raises(ValueError, match="missing or extra"):
        load_labelled("dior-rsvg", rsvg, "val")
    (rsvg / "aside").rename(rsvg / "Annotations" / "1.xml")
    (rsvg / "val.txt").write_text("8")
    with pytest.raises(ValueError, match="overlap"):
        load_labelled("dior-rsvg", rsvg, "test")


def test_rewriting_resumes_and_drops_bad_captions(rsvg, serve, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "private")
    requests = []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            picture, words = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
            requests.append((picture["image_url"]["url"][:15], self.headers["Authorization"]))
            if len(requests) == 4:
                return self.send_error(500)
            caption = words["text"].split("'")[1]
            reply = {"dam 1": "a grey dam", "dam 3": caption + " grey" * 21}.get(caption[:5], f"a grey {caption}")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"role": "assistant", "content": reply}}]}).encode())

    address = serve(Model)
    with pytest.raises(OSError, match="resume"):
        rewrite_captions(rsvg, "a/model", address, 5, 0)
    with (rsvg / "rewrites.jsonl").open("a") as file:
        file.write('{"image": "1.j')
    assert rewrite_captions(rsvg, "a/model", address, 5, 0) == (5, 2)
    assert len(requests) == 11 and set(requests) == {("data:image/jpeg", "Bearer none")}
    assert texts_of("dior-rsvg-c", rsvg, "test") == ["a grey ship 4 on the left"]
    assert texts_of("dior-rsvg-c", rsvg, "test:original") == ["ship 4 on the left"]
    assert (rsvg / "rewrites.jsonl").read_text().count("model-written") == 10


def test_rewriting_waits_for_a_busy_server_and_asks_again_for_a_whole_reply(rsvg, serve, monkeypatch, capsys):
    waits, asked = [], []
    monkeypatch.setattr(rewriting, "time", SimpleNamespace(sleep=waits.append, time=lambda: 0))
    monkeypatch.setattr(rewriting, "TIMEOUT", 1)
    empty, cut, whole = ("", "stop"), ("a grey ship on the left of", "length"), ("one on the left", "stop")
    replies = ["7", "Thu, 01 Jan 1970 00:00:09 GMT", None, empty, cut, whole, cut, cut, empty, whole]
    released = threading.Event()

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if (reply := replies.pop(0)) is None:
                released.wait(30)
                return
            self.send_response(429 if isinstance(reply, str) else 200)
            self.send_header("Retry-After", str(reply))
            self.end_headers()
            choice = {"message": {"role": "assistant", "content": reply[0]}, "finish_reason": reply[-1]}
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

    address = serve(Model)
    earlier = [{"image": f"{number}.jpg", "object": 1, "text": None, "dropped": "empty"} for number in range(5)]
    (rsvg / "rewrites.jsonl").write_text("\n".join(map(json.dumps, earlier)))
    assert rewrite_captions(rsvg, "a/model", address, 1, 0) == (1, 0)
    released.set()
    assert waits == [7, 9, 0] and "no whole reply for 1" in capsys.readouterr().err
    assert rewrite_captions(rsvg, "a/model", address, 1, 0) == (1, 0)
    assert texts_of("dior-rsvg-c", rsvg, "all") == [whole[0]] * 2
    assert not any(request.get("max_tokens") for request in asked)


def test_rsvg_split_lists_may_lie_in_a_folder(rsvg):
    (rsvg / "split").mkdir()
    for path in list(rsvg.glob("*.txt")):
        path.rename(rsvg / "split" / path.name)
    assert texts_of("opt-rsvg", rsvg, "val") == ["dam 0 on the left"]


def test_a_hub_dataset_needs_its_box_format(tmp_path):
    objects = {
        "bbox": datasets.List(datasets.List(datasets.Value("float32"))),
        "category": datasets.List(datasets.ClassLabel(names=["ship", "plane"])),
    }
    rows = [{"image": Image.fromarray(noise(50, 60)), "objects": {"bbox": [[10, 20, 30, 25]], "category": [1]}}]
    datasets.Dataset.from_list(rows, datasets.Features({"image": datasets.Image(), "objects": objects})).to_parquet(
        tmp_path / "test.parquet"
    )
    with pytest.raises(ValueError, match="xyxy"):
        load_labelled(str(tmp_path), ".", "test")
    [row] = load_labelled(f"{tmp_path}:xywh", ".", "test").rows
    assert (row["labels"], row["boxes"]) == (["airplane"], [[10, 20, 40, 45]])
    np.testing.assert_array_equal(Image.open(row["image"]), noise(50, 60))


@needs_real_data
def test_all_of_dior_loads_with_the_official_sizes(tmp_path):
    with tarfile.open(REAL_DATA / "dior/Annotations.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "ImageSets").symlink_to(REAL_DATA / "dior/ImageSets")
    splits = [load_labelled("dior", tmp_path, split) for split in ("train", "val", "test")]
    assert [len(data.rows) for data in splits] == [5862, 5863, 11738]
    assert sum(len(labels) for data in splits for labels in data.rows["labels"]) == 192_472 - 7
    assert len(splits[0].classes) == 20


@needs_real_data
def test_the_holdouts_that_the_bundled_models_used_stay_as_they_are():
    sets = [("coco", path.parent) for path in sorted(REAL_DATA.glob("overhead/*/train"))]
    for layout, root in [("nwpu", REAL_DATA / "nwpu"), *sets]:
        whole, holdout = (
            load_labelled(layout, root, split, quiet=True).rows["image"][:] for split in ("train", "train:holdout")
        )
        tenths = sorted(whole, key=Path)[5::10]
        assert holdout == [image for image in whole if image in tenths]


@needs_real_data
def test_real_splits_have_their_stated_sizes():
    sizes = {"train": 560, "test": 130, "test_empty": 30, "test_new_ground": 100}
    assert {split: len(load_labelled("nwpu", REAL_DATA / "nwpu", split).rows) for split in sizes} == sizes
    assert len(texts_of("expressions", REAL_DATA / "nwpu", "test")) == 471
    assert 300 < len(texts_of("expressions", REAL_DATA / "nwpu/expressions_test.jsonl", "test_new_ground")) < 471
    assert len(texts_of("dior-rsvg", REAL_DATA / "dior_rsvg/mini", "test")) == 28
