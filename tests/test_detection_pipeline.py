import numpy as np
import pytest
from helpers import corners, noise, write_raster
from PIL import Image

ODD_LABELS = [
    "tennis court",
    "basketball court",
    "Small-Vehicle",
    "storage_tank",
    "2.5 t truck",
    "飞机",
    "[SEP]",
    "a, b",
]


def test_labels_are_exactly_the_callers_strings(detector):
    for label in ODD_LABELS:
        assert {item["label"] for item in detector(noise(64, 64), [label], threshold=0)} == {label}
    found = detector(Image.fromarray(noise(200, 300)), candidate_labels=ODD_LABELS, threshold=0)
    assert {item["label"] for item in found} <= set(ODD_LABELS)
    assert set(detector(noise(64, 64), ["ship"], threshold=0)[0]) == {"score", "label", "box"}
    assert [item["score"] for item in found] == sorted((item["score"] for item in found), reverse=True)
    assert (corners(found) >= 0).all() and (corners(found) <= [300, 200, 300, 200]).all()


def test_a_thousand_labels_in_any_order_take_one_backbone_pass(detector):
    labels, passes = [f"thing {number}" for number in range(1000)], []
    with detector.model.image_encoder.register_forward_hook(lambda *_: passes.append(1)):
        found = detector(noise(64, 64), labels, threshold=0)
    assert len(passes) == 1
    assert found and found == detector(
        noise(64, 64), np.random.default_rng(0).permutation(labels).tolist(), threshold=0
    )


def test_lists_generators_and_tile_batches_give_the_same_results(detector):
    images, labels = [noise(200, 300), noise(40, 90, 1)], [["ship"], ["airplane", "tennis court"]]
    alone = [detector(image, own, threshold=0) for image, own in zip(images, labels, strict=True)]
    assert detector(images, labels, threshold=0) == alone
    items = ({"image": image, "candidate_labels": own} for image, own in zip(images, labels, strict=True))
    assert list(detector(items, threshold=0)) == alone
    batched = detector(images[0], labels[0], threshold=0, batch_size=4)
    np.testing.assert_allclose(corners(batched), corners(alone[0]), atol=0.01)


def test_copies_of_the_same_pixels_give_the_same_boxes(detector, tmp_path):
    pixels = noise(200, 260)
    rgba = np.dstack([pixels, noise(200, 260, 1)[..., 0]])
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    copies = [
        tmp_path / "photo.png",
        write_raster(tmp_path / "striped.tif", pixels),
        write_raster(tmp_path / "tiled.tif", pixels, tiled=True, blockxsize=64, blockysize=64, compress="deflate"),
        write_raster(tmp_path / "rgba.tif", rgba),
    ]
    expected = detector(pixels, "ship", threshold=0)
    assert expected and all(detector(copy, "ship", threshold=0) == expected for copy in copies)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2)])
def test_any_shape_gives_boxes_inside_it(detector, shape):
    boxes = corners(detector(noise(*shape), "ship", threshold=0))
    assert (boxes >= 0).all() and (boxes <= shape[::-1] * 2).all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "no labels"),
        ([], "no labels"),
        (" ", "no labels"),
        (["ship", " "], "label 2 is blank"),
        ("ship,,tank", "label 2 is blank"),
        (["ship", 3], "not text"),
        (["x" * 501], "limit is 500"),
        (["ship"] * 10_001, "limit is 10,000"),
        (["," * 300], "300 tokens"),
    ],
)
def test_bad_labels_are_clear_errors(detector, labels, message):
    with pytest.raises(ValueError, match=message):
        detector(noise(64, 64), labels)


def test_a_misspelt_option_is_an_error(detector):
    with pytest.raises(TypeError, match="treshold"):
        detector(noise(64, 64), "ship", treshold=0.5)
