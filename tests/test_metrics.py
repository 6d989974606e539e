from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from skyground.evaluation.detection_metric import DetectionMetric
from skyground.evaluation.grounding_metric import GroundingMetric
from skyground.evaluation.outcomes import Outcomes
from skyground.evaluation.scoring import score_boxes
from skyground.evaluation.thresholds import class_threshold, common_threshold


def random_image(rng, count):
    low = rng.uniform(0, 800, (count, 2))
    boxes = np.hstack([low, low + np.exp(rng.uniform(2, 5.3, (count, 2)))])
    return {"boxes": boxes.tolist(), "labels": rng.choice(list("abc"), count).tolist(), "difficult": [False] * count}


def row_of(*lefts, label="a", **fields):
    return {"boxes": [[left, 0.0, left + 10, 10.0] for left in lefts], "labels": [label] * len(lefts), **fields}


def score(predictions, references):
    return DetectionMetric(keep_in_memory=True).compute(predictions=predictions, references=references)


def as_coco(images):
    coco = COCO()
    objects = [
        {
            "image_id": number,
            "category_id": ord(label),
            "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]],
            "score": value,
        }
        for number, image in enumerate(images)
        for label, box, value in zip(image["labels"], image["boxes"], image.get("scores", image["labels"]), strict=True)
    ]
    coco.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": ord(label)} for label in "abc"],
        "annotations": [
            {**item, "id": n, "iscrowd": 0, "area": np.prod(item["bbox"][2:])} for n, item in enumerate(objects, 1)
        ],
    }
    coco.createIndex()
    return coco


def test_coco_scores_equal_pycocotools():
    rng = np.random.default_rng(0)
    references, predictions = [random_image(rng, rng.integers(20)) for _ in range(15)], []
    for reference in references:
        junk = random_image(rng, 8)
        boxes = np.reshape(reference["boxes"][1:] + junk["boxes"], (-1, 4))
        labels = reference["labels"][1:] + junk["labels"]
        predictions.append(
            {
                "boxes": (boxes + rng.uniform(-3, 3, boxes.shape)).tolist(),
                "labels": labels,
                "scores": rng.random(len(labels)).tolist(),
            }
        )
    reference = COCOeval(as_coco(references), as_coco(predictions), "bbox")
    for stage in (reference.evaluate, reference.accumulate, reference.summarize):
        stage()
    scores = score(predictions, references)
    assert [scores[name] for name in ("mAP", "mAP50", "APs", "APm", "APl")] == pytest.approx(
        100 * reference.stats[[0, 1, 3, 4, 5]], abs=1e-6
    )
    assert 10 < scores["mAP"] < 90


def test_five_hundred_perfect_boxes_score_100_and_none_score_0():
    reference = row_of(*range(0, 10_000, 20), difficult=[False] * 500)
    assert score([row_of(*range(0, 10_000, 20), scores=[0.9] * 500)], [reference])["mAP"] == pytest.approx(100)
    assert score([row_of(scores=[])], [reference])["mAP"] == 0
    assert score([row_of(0, scores=[0.9])], [row_of(difficult=[])])["mAP"] is None


def test_voc07_by_hand():
    # Right, difficult (ignored), duplicate, right, of three: precision 1 up to recall 0.3, and 2/3 up to 0.6.
    reference = row_of(0, 20, 40, 60, difficult=[False, True, False, False])
    outcomes = Outcomes.judge([row_of(0, 20, 1, 40, scores=[0.9, 0.8, 0.7, 0.6])], [reference], inclusive_pixels=True)
    assert outcomes.voc07() == {"a": pytest.approx(100 * (4 + 3 * 2 / 3) / 11)}
    # An IoU of 0.49, which is 0.52 with inclusive pixels.
    shifted = [row_of(3.45, scores=[0.9])], [row_of(0, difficult=[False])]
    assert [Outcomes.judge(*shifted, inclusive).voc07()["a"] for inclusive in (False, True)] == [0, 100]


def test_the_threshold_keeps_empty_images_clean():
    predictions = [row_of(0, 20, 40, scores=[0.9, 0.4, 0.4]), row_of(0, scores=[0.6])]
    references = [row_of(0, 20, 40, difficult=[False] * 3), row_of(difficult=[])]
    assert 0.6 < common_threshold([Outcomes.judge(predictions, references)]) <= 0.9
    assert common_threshold([Outcomes.judge(predictions[:1], references[:1])]) <= 0.4
    assert Outcomes.judge(predictions, references).at(0.5)["false_boxes_per_image"] == 0.5


def test_a_class_threshold_makes_the_count_unbiased():
    rng = np.random.default_rng(0)

    def draw(true_count, false_count):
        scores = [*rng.beta(4, 3, true_count), *rng.beta(2, 6, false_count)]
        predicted = row_of(*range(0, 20 * len(scores), 20), scores=scores)
        return Outcomes.judge([predicted], [row_of(*range(0, 20 * true_count, 20), difficult=[False] * true_count)])

    threshold = class_threshold([draw(900, 2000)])
    assert abs(draw(900, 2000).at(threshold)["count_error"]) < 6
    assert class_threshold([draw(90, 200), draw(0, 2000)]) > threshold + 0.05
    assert class_threshold([draw(3, 10)]) is None


def test_points_are_judged_by_distance_and_counts_are_reported():
    # At 0.5 m a pixel, 6 m are 12 px. The second box turns to the next point, and the third is 13 px from any.
    reference = row_of(0, 10, 100, 200, difficult=[False] * 4, points=[True] * 4, gsd=0.5)
    predicted = row_of(1, 2, 113, scores=[0.9, 0.8, 0.7])
    predicted["boxes"][0] = [-24, -25, 36, 35]
    scores = score_boxes([predicted], [reference], SimpleNamespace(threshold=0.5, trained_labels=None))
    assert scores["per_class_counts"]["a"]["F1"] == pytest.approx(400 / 7)
    assert (scores["found"], scores["labelled"], scores["count_error"]) == (3, 4, -25)
    assert scores["mAP50"] == pytest.approx(100 * 51 / 101)


def test_grounding_scores_by_hand():
    references = [[0.0, 0, 10, 10], [0.0, 0, 100, 100], [0.0, 0, 50, 50]]
    scores = GroundingMetric(keep_in_memory=True).compute(
        predictions=[None, [0.0, 0, 100, 75], references[2]],
        references=references,
        groups={"kind": ["size", "size", "class"]},
    )
    assert [scores[f"Pr@0.{tenths}"] for tenths in range(5, 10)] == pytest.approx([200 / 3] * 3 + [100 / 3] * 2)
    assert (scores["meanIoU"], scores["cumIoU"]) == pytest.approx((175 / 3, 100 * 10_000 / 12_600))
    assert {size: group["meanIoU"] for size, group in scores["by_size"].items()} == {
        "small": 0,
        "medium": 100,
        "large": 75,
    }
    assert scores["by_kind"]["size"]["Pr@0.5"] == 50
