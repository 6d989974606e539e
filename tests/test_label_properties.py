"""Any labelled images, in any layout and with the usual variations, read back as they were or are named."""

import json
import unicodedata
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from label_writers import NAMES, coco_content, dota_text, nwpu_text, objects_by_image, voc_text, write_files, yolo_text

from skyground.data.builder import load_labelled

STEMS = ["001", "DJI_0002", "Málaga port", "scene.v2", "港口", "İzmir", "a+b (1)"]
FOLDERS = ["", "day1/", "day2/", "day2/Zürich/"]
SPELLINGS = [str, str, str.lower, lambda name: unicodedata.normalize("NFD", name), quote]
FILE_LAYOUTS = {  # the folders of images and of labels, the labels' ending and their text
    "yolo": ("images/", "labels/", ".txt", yolo_text),
    "dota": ("images/", "labelTxt/", ".txt", dota_text),
    "voc": ("JPEGImages/", "Annotations/", ".xml", voc_text),
    "nwpu": ("positive image set/", "ground truth/", ".txt", nwpu_text),
}
LAYOUTS = [*FILE_LAYOUTS, "coco", "vector", "expressions"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_images(rng, folders):
    """Stems recur in several folders."""
    images = {}
    for stem in rng.choice(STEMS, 3, replace=False):
        for folder in rng.choice(folders, min(2, len(folders)), replace=False):
            size = tuple(rng.integers(40, 90, 2).tolist())
            corners = rng.choice(400, rng.integers(1, 4), replace=False).tolist()
            boxes = [[x, y, x + int(rng.integers(3, 20)), y + 9] for x, y in (divmod(at, 20) for at in corners)]
            name = f"{folder}{stem}{pick(rng, ['.jpg', '.PNG', '.bmp'])}"
            images[name] = ([(pick(rng, NAMES), box) for box in boxes], size)
    return images


def write_varied(rng, layout, images, root, misnamed=None):
    """Returns the images' folder. The labels of `misnamed` are filed under a name that no image has."""
    folder = FILE_LAYOUTS.get(layout, ["images/"])[0]
    files, written = {folder + name: size for name, (_, size) in images.items()}, {}
    for name, (objects, size) in images.items():
        scale = pick(rng, [1, 2, 0.5]) if layout in ("voc", "coco", "yolo") else 1  # the image was resized since
        objects = [(label, [side * scale for side in box]) for label, box in objects + objects[: rng.integers(2)]]
        name = Path(name).with_stem("stray").as_posix() if name == misnamed else name
        written[pick(rng, SPELLINGS)(name)] = (objects, (size[0] * scale, size[1] * scale))
    prefix = pick(rng, ["images/", "/home/ana/project/images/", "C:\\work\\images\\"])
    listed = [(prefix + name, label, box) for name, (objects, _) in written.items() for label, box in objects]
    if layout == "coco":
        files["result.json"] = coco_content({prefix + name: labels for name, labels in written.items()})
    elif layout == "vector":
        lines = [f"{name},{label},{','.join(map(str, box))}\n" for name, label, box in listed]
        files["found.csv"] = "image,label,xmin,ymin,xmax,ymax\n" + "".join(lines)
    elif layout == "expressions":
        rows = [{"image": name, "label": label, "text": "it", "box": box} for name, label, box in listed]
        files["all.jsonl"] = "\n".join(map(json.dumps, rows))
    else:
        _, label_folder, ending, text = FILE_LAYOUTS[layout]
        label_folder = pick(rng, [label_folder, folder]) if layout in ("yolo", "voc") else label_folder
        files["classes.txt"] = "\n".join(NAMES)
        for name, labels in written.items():
            stem = pick(rng, [name, name.rpartition(".")[0]])
            files[label_folder + stem + pick(rng, [ending, ending.upper()])] = text(*labels)
    write_files(root, files)
    return folder


@pytest.mark.parametrize("layout", LAYOUTS)
def test_labels_read_back_the_same(layout, tmp_path):
    for seed in range(8):
        rng, root = np.random.default_rng(seed), tmp_path / str(seed)
        images = random_images(rng, [""] if layout == "nwpu" else FOLDERS)
        folder = write_varied(rng, layout, images, root)
        expected = {folder + name: objects for name, (objects, _) in images.items()}
        assert objects_by_image(load_labelled(layout, root, "all"), root) == expected, seed


@pytest.mark.parametrize("layout", LAYOUTS)
def test_labels_that_fit_no_image_are_named_and_leave_no_background(layout, tmp_path):
    for seed in range(4):
        rng, root = np.random.default_rng([1, seed]), tmp_path / str(seed)
        images = random_images(rng, [""] if layout == "nwpu" else FOLDERS)
        misnamed = pick(rng, list(images))
        folder = write_varied(rng, layout, images, root, misnamed)
        if layout in ("dota", "nwpu"):
            with pytest.raises(FileNotFoundError) as refusal:
                load_labelled(layout, root, "all")
            assert misnamed in str(refusal.value)
            continue
        data = load_labelled(layout, root, "all")
        assert "stray" in "\n".join(data.summary())
        found = {name: objects for name, objects in objects_by_image(data, root).items() if "stray" not in name}
        assert found == {folder + name: objects for name, (objects, _) in images.items() if name != misnamed}, seed
