"""Sources that each label only some classes: what reaches the loss, and what the loss does with it."""

from collections import Counter

import numpy as np
import pytest
import torch
from helpers import noise, shaken, tiny_rs_dino
from PIL import Image, ImageDraw
from skyground.modeling.common_targets import pad_targets
from skyground.modeling.dino_dense_proposals import assign_densely, is_duplicate
from skyground.modeling.dino_geometry import token_grid
from skyground.modeling.dino_heads import Prediction
from skyground.modeling.dino_losses import layer_losses
from skyground.modeling.dino_matching import Assignment
from torchvision.ops import box_iou

from skyground.data.builder import load_labelled
from skyground.processing import Vocabulary, iou
from skyground.training import crops
from skyground.training.batches import PromptBatches, class_wordings
from skyground.training.crops import Coverage, Crop, Patch
from skyground.training.partial_labels import PartialLabels
from skyground.training.recipe import Recipe
from skyground.training.shapes import paste_shapes
from skyground.training.sources import load_source

CLASSES = ["ship", "vehicle", "car", "bus", "object"]
VOCABULARY = Vocabulary({name: [name] for name in CLASSES}, {"vehicle": ["car", "bus"]})
DENSE = {"dense_proposals": True, "neck_levels": 1, "projection_norm": "batch", "content_queries": "selected"}


def two_patches(labels, boxes, tolerances=None, **fields):
    """Ships are labelled on the left, from 10 px up, and vehicles on the right."""
    patches = [
        Patch(np.array([0, 0, 50, 100]), Coverage(("ship",), {"ship": 5}), 2.0),
        Patch(np.array([50, 0, 100, 100]), Coverage(("vehicle",)), 1.0),
    ]
    tolerances = np.array(tolerances or [1.0] * len(labels))
    return Crop(
        Image.new("RGB", (100, 100)), np.reshape(boxes, (-1, 4)).astype(float), labels, tolerances, patches, **fields
    )


def gradients(crop, pred_box, match=-1, exclusive=False):
    """For one prediction (centre and size, in pixels): the gradient of each label's logit, and of its box."""
    targets = pad_targets([PartialLabels(VOCABULARY, exclusive).targets(crop, CLASSES)], torch.tensor([5]), 5)
    logits, boxes = torch.zeros(1, 1, 1, 5, requires_grad=True), (torch.tensor([[[pred_box]]]) / 100).requires_grad_()
    assignment = Assignment(*torch.full((2, 1, 1, 1), match))
    sum(layer_losses(Prediction(logits, boxes), assignment, targets, torch.ones(1, 5), torch.zeros(4))).backward()
    return dict(zip(CLASSES, logits.grad.flatten().tolist(), strict=True)), boxes.grad.flatten()


def pushed(by_label):
    """The labels whose scores are pushed up, and those pushed down."""
    return tuple({name for name, value in by_label.items() if sign * value > 0} for sign in (-1, 1))


def test_background_counts_only_for_what_its_source_labels():
    crop = two_patches([], [], ignored_boxes=np.array([[70.0, 70, 90, 90]]), ignored_labels=["car"])
    on_sea, _ = gradients(crop, [25, 50, 20, 20])
    assert pushed(on_sea) == (set(), {"ship", "object"})
    assert on_sea["object"] == pytest.approx(on_sea["ship"] / 10)
    assert pushed(gradients(crop, [25, 50, 8, 8])[0]) == (set(), {"object"})
    assert pushed(gradients(crop, [75, 20, 8, 8])[0]) == (set(), {"vehicle", "car", "bus", "object"})
    assert pushed(gradients(crop, [80, 80, 8, 8])[0]) == (set(), {"bus"})


@pytest.mark.parametrize(
    ("label", "exclusive", "raised", "lowered"),
    [
        ("bus", False, {"bus", "vehicle", "object"}, {"car"}),
        ("bus", True, {"bus", "vehicle", "object"}, {"car", "ship"}),
        ("vehicle", True, {"vehicle", "object"}, {"ship"}),
    ],
)
def test_a_box_teaches_its_class_and_what_that_is_a_kind_of(label, exclusive, raised, lowered):
    crop = two_patches([label], [60, 40, 80, 60])
    assert pushed(gradients(crop, [70, 50, 20, 20], 0, exclusive)[0]) == (raised, lowered)


def test_a_point_teaches_position_and_not_size():
    def loss(pred_box, tolerance):
        crop = two_patches(["ship"], [14, 44, 26, 56], [tolerance])
        targets = pad_targets([PartialLabels(VOCABULARY, False).targets(crop, CLASSES)], torch.tensor([5]), 5)
        predicted = Prediction(torch.zeros(1, 1, 1, 5), torch.tensor([[[pred_box]]]) / 100)
        assignment = Assignment(*torch.zeros(2, 1, 1, 1, dtype=torch.long))
        return float(sum(layer_losses(predicted, assignment, targets, torch.ones(1, 5), torch.zeros(4))[1:]))

    assert loss([20, 50, 9, 17], crops.POINT_TOLERANCE) == pytest.approx(0, abs=1e-5)
    assert loss([23, 50, 12, 12], crops.POINT_TOLERANCE) > 0.3 and loss([20, 50, 9, 17], 1.0) > 0.3


def test_prompts_are_alike_for_every_source(drawn_dataset):
    model, processor = tiny_rs_dino()
    common = {"dataset": "dota", "root": str(drawn_dataset), "split": "all"}
    sources = {name: {**common, "classes": [name]} for name in ("airplane", "storage tank")}
    augmentation = {"crop_size": 64, "absent_labels": 0, "rewording": 0}
    recipe = Recipe(output_dir="unused", sources=sources, augmentation=augmentation, optimization={"batch_size": 50})
    batches = PromptBatches(
        recipe, [load_source(own, recipe) for own in recipe.sources.values()], processor, model.config
    )
    drawn, asked = Counter(), Counter()
    for step in range(12):
        images, fields = batches.draw_step(step)
        for crop, tokens in zip(images, fields["input_ids"], strict=True):
            [source] = crop.patches[0].coverage.classes
            drawn[source] += 1
            asked[source] += "airplane" in processor.tokenizer.decode(tokens)
    assert asked["airplane"] / drawn["airplane"] == pytest.approx(
        asked["storage tank"] / drawn["storage tank"], abs=0.07
    )


def test_a_kind_keeps_the_wordings_that_its_class_shares():
    wordings = class_wordings(["vehicle", "car"], {"vehicle": ["car"]})
    assert {"car", "cars", "automobile"} <= set(wordings["car"]) - set(wordings["vehicle"])
    assert "motor vehicle" in wordings["vehicle"]


@pytest.mark.parametrize("seed", range(8))
def test_turned_boxes_follow_the_pixels(seed):
    rng, image = np.random.default_rng(seed), Image.new("RGB", (200, 200))
    is_long = seed % 2
    box = np.array([70, 80, 130, 100] if is_long else [80, 70, 120, 110]) + np.tile(rng.integers(-15, 15, 2), 2)
    draw = ImageDraw.Draw(image)
    (draw.rectangle if is_long else draw.ellipse)((box - [0, 0, 1, 1]).tolist(), "white")
    objects = crops.Objects(box[None].astype(float), np.array(["a"]), np.ones(1), np.zeros(1, bool))
    turned, objects = crops._rotate(image, objects, rng.uniform(-45, 45), np.array([140, 130]))
    assert iou(objects.boxes[0], np.array(turned.point(lambda value: 255 * (value > 127)).getbbox())) > 0.83
    assert (objects.tolerances[0] == 1) == is_long


def test_pasted_shapes_lie_in_their_boxes():
    count = 0
    for seed in range(20):
        crop = two_patches([], [])
        paste_shapes(crop, np.random.default_rng(seed))
        changed = np.asarray(crop.image).any(2)
        for left, top, right, bottom in crop.boxes.astype(int):
            assert changed[top:bottom, left:right].mean() > 0.15
            changed[top:bottom, left:right] = False
            count += 1
        assert not changed.any()
    assert count > 5


def test_dense_assignment_gives_every_size_its_own_tokens():
    shapes = ((16, 16), (8, 8), (4, 4))
    grid = token_grid(shapes, torch.device("cpu"))
    boxes = torch.tensor([[20.0, 20, 5, 5], [29, 20, 5, 5], [80, 70, 90, 60]]) / 128
    targets = pad_targets([{"class_labels": torch.zeros(3, dtype=torch.long), "boxes": boxes}], torch.ones(1), 1)
    anchors = torch.cat([grid.centres, 4 / grid.extents[grid.levels]], -1)
    matches = assign_densely(Prediction(torch.zeros(1, len(anchors), 1), anchors[None]), targets, grid).matches[0]
    for index, box in enumerate(boxes):
        own = matches == index
        assert own.any() and ((grid.centres[own] - box[:2]).abs() <= (box[2:] / 2).clamp(min=6 / 128) + 1e-6).all()
        assert index == 2 or not grid.levels[own].any()


def test_duplicates_are_those_that_an_adjacent_token_beats():
    torch.manual_seed(0)
    grid = token_grid(((5, 7), (3, 4)), torch.device("cpu"))
    count = len(grid.levels)
    centres, scores = 0.5 + 0.05 * torch.randn(count, 2), torch.randn(count)
    overlaps = box_iou(*[torch.cat([centres - 0.2, centres + 0.2], 1)] * 2)
    places = grid.centres * grid.extents[grid.levels]
    is_adjacent = (grid.levels[:, None] == grid.levels) & ((places[:, None] - places).abs().amax(-1) < 1.5)
    expected = (is_adjacent & (overlaps > 0.65) & (scores > scores[:, None])).any(1)
    boxes = torch.cat([centres, torch.full((count, 2), 0.4)], 1)
    assert 5 < expected.sum() < count - 5
    assert is_duplicate(scores[None], boxes[None], ((5, 7), (3, 4)))[0].equal(expected)


def test_every_weight_of_the_dense_model_gets_a_gradient(drawn_dataset):
    model, processor = tiny_rs_dino(**DENSE, geometry="pixel")
    row = load_labelled("dota", drawn_dataset, "all").rows[0]
    crop = two_patches(["bus"] * 2, row["boxes"])
    labels = [PartialLabels(VOCABULARY, True).targets(crop, CLASSES)] * 2
    shaken(model).train()(**processor([noise(64, 96)] * 2, CLASSES), labels=labels).loss.backward()
    assert not [name for name, weight in model.named_parameters() if weight.requires_grad and weight.grad is None]
