"""Labels written as each format's own description says, for the tests of the readers."""

import json

from PIL import Image

NAMES = ["airplane", "ship", "storage tank"]


def write_files(root, files):
    """A value is an image's size, text, bytes, or something to write as JSON."""
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            Image.new("RGB", content).save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return root


def yolo_text(objects, size):
    width, height = size
    return "".join(
        f"{NAMES.index(label)} {(left + right) / 2 / width} {(top + bottom) / 2 / height}"
        f" {(right - left) / width} {(bottom - top) / height}\n"
        for label, (left, top, right, bottom) in objects
    )


def dota_text(objects, size=None):
    return "".join(
        f"{left} {top} {right} {top} {right} {bottom} {left} {bottom} {label.replace(' ', '-')} 0\n"
        for label, (left, top, right, bottom) in objects
    )


def nwpu_text(objects, size=None):
    return "".join("({},{}),({},{}),".format(*box) + f"{NAMES.index(label) + 1}\n" for label, box in objects)


def voc_text(objects, size=(0, 0), extra=""):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    parts = [
        f"<object><name>{label}</name><bndbox>{corners.format(*box)}</bndbox>{extra}</object>" for label, box in objects
    ]
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{''.join(parts)}</annotation>"


def coco_content(images, **extra):
    """`images` maps each file name to its objects and declared size. `extra` goes into every annotation."""
    return {
        "images": [
            {"id": number, "file_name": name, "width": width, "height": height}
            for number, (name, (_, (width, height))) in enumerate(images.items())
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(NAMES)],
        "annotations": [
            {"image_id": number, "category_id": NAMES.index(label), "bbox": [x, y, right - x, bottom - y], **extra}
            for number, (objects, _) in enumerate(images.values())
            for label, (x, y, right, bottom) in objects
        ],
    }


def objects_by_image(data, root):
    return {
        row["image"].removeprefix(f"{root}/"): [
            (label, [round(side, 3) for side in box]) for label, box in zip(row["labels"], row["boxes"], strict=True)
        ]
        for row in data.rows
    }
