"""The grounding paper's equations, each written once more. "Ours" marks what docs/architecture.md lists as added.

Maps here are (H, W, C), for one image and one sentence.
"""

import math
from collections import OrderedDict

import numpy as np
import pytest
import torch
import transformers
from helpers import VOCABULARY, noise, shaken, tiny_fr
from naive import (
    assert_near,
    attention,
    attention_maps,
    batch_norm,
    calls_of,
    conv,
    layer_norm,
    linear,
    mix,
    on_map,
    resize,
)
from torch.nn import functional
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder, Matcher

from skyground.evaluation.grounding_metric import GroundingMetric

TEXT = {"vocab_size": len(VOCABULARY), "hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
FIVE_LEVELS = {"feature_strides": (4, 8, 16, 32, 64)}
SIDES = [32, 16, 8, 4, 2]  # of those levels at 128 px. The language maps have 4, as the paper's have 25 at 800 px


def grounder(**changes):
    model, processor = tiny_fr(**changes)
    for name, statistic in shaken(model).named_buffers():
        if "running" in name:
            statistic.uniform_(0.5, 1.5)
    return model, processor


def as_maps(levels):
    return [level[0].permute(1, 2, 0) for level in levels]


def as_batch(maps):
    return [level.permute(2, 0, 1)[None] for level in maps]


@pytest.mark.parametrize(("strides", "stages"), [((32,), [4]), (FIVE_LEVELS["feature_strides"], [1, 2, 3, 4])])
def test_eq_1_and_4_swin_and_its_feature_pyramid(strides, stages):
    model, _ = grounder(feature_strides=strides)
    encoder, pixels = model.image_encoder, torch.randn(1, 3, 128, 128)
    swin = transformers.SwinBackbone(model.config.backbone_config).eval()
    swin.load_state_dict(encoder.backbone.network.state_dict(), strict=False)
    pyramid = ops.FeaturePyramidNetwork([8 << (stage - 1) for stage in stages], 16)
    for theirs, ours in zip(
        [*pyramid.inner_blocks, *pyramid.layer_blocks], [*encoder.laterals, *encoder.smoothers], strict=True
    ):
        theirs[0].load_state_dict(ours.state_dict())
    levels = list(pyramid(OrderedDict(enumerate(swin(pixels).feature_maps))).values())
    levels += [functional.avg_pool2d(levels[-1], 2)] * (len(strides) - len(levels))  # ours: the mean
    assert_near(as_maps(encoder(pixels)), [layer_norm(level) for level in as_maps(levels)])  # ours: the norm


def language_maps(rows):
    """Ours: rows of zeros stand for missing tokens. Then the reshape of Eq. 3 and 5."""
    return torch.cat([rows, torch.zeros(8 - len(rows), 16)]).view(8, 4, 4)


def test_eq_2_berts_language_features():
    model, processor = grounder(text_config=transformers.BertConfig(**TEXT, num_hidden_layers=12))
    encoder, input_ids = model.text_encoder, processor(text="the ship on left")["input_ids"]
    lf, hidden = [], encoder.network.embeddings(input_ids)
    for layer in encoder.network.encoder.layer:
        lf.append((hidden := layer(hidden))[0])
    pool = linear(encoder.network.pooler.dense, lf[11][:1]).tanh()
    rows = layer_norm(torch.cat([pool, (lf[8] + lf[9] + lf[10] + lf[11]) / 4]))  # ours: the norm
    assert_near(encoder(input_ids).maps[0], language_maps(linear(encoder.projection[0], rows).relu()))


def test_eq_7_a_causal_models_language_features():
    config = transformers.Qwen2Config(**TEXT, num_hidden_layers=6, num_key_value_heads=1)
    model, processor = grounder(text_config=config)
    encoder, tokens = model.text_encoder, processor(text=["the ship", "the tank on the left"])
    input_ids, mask = tokens["input_ids"], tokens["attention_mask"]
    h = [layer[0] for layer in encoder.network(input_ids, mask, output_hidden_states=True).hidden_states]
    last = int(mask[0].sum()) - 1
    f, s = (h[-1] + h[-2] + h[-3] + h[-4]) / 4, h[-1][last]
    rows = layer_norm(torch.cat([s[None], f[: last + 1]]))  # ours: the norm, and s first as in Eq. 2
    rows = linear(encoder.projection[0], rows).relu()
    assert rows.shape[1] == 768
    assert_near(encoder(input_ids, mask).maps[0], language_maps(linear(encoder.projection[2], rows).relu()))


@pytest.mark.parametrize(("strides", "sides"), [((32,), [4]), (FIVE_LEVELS["feature_strides"], SIDES)])
def test_eq_3_5_and_6_fusion_by_concatenation(strides, sides):
    fusion = grounder(fusion="concatenation", feature_strides=strides)[0].fusion
    vf, lf = [torch.randn(side, side, 16) for side in sides], torch.randn(4, 4, 8)
    # Eq. 5. Ours: one resize for each level, where the paper doubles the size again and again.
    aligned = {4: lf, 2: on_map(lambda x: functional.max_pool2d(x, 2), lf)}
    aligned |= {side: resize(lf, (side, side)) for side in (8, 16, 32)}
    first, _, second = fusion.mix
    assert (first.weight.shape, second.weight.shape) == ((32, 16 + 8, 3, 3), (16, 32, 3, 3))
    expected = [conv(second, conv(first, torch.cat([x, aligned[len(x)]], -1)).relu()) for x in vf]  # ours: the ReLU
    assert_near(as_maps(fusion(as_batch(vf), as_batch([lf])[0])), expected)


def position_codes(x, channels=16):
    """Ours: sines and cosines of each cell's row and column."""
    rates = [2 * math.pi * 4 / 20 ** (2 * pair / (channels // 2)) for pair in range(channels // 4)]
    rows, columns = ([(cell + 0.5) / side - 0.5 for cell in range(side)] for side in x.shape[:2])
    waves = (math.sin, math.cos)
    return torch.tensor(
        [[[wave(rate * p) for p in (r, c) for rate in rates for wave in waves] for c in columns] for r in rows]
    )


def map_attention(layer, queries, keys):
    """Eq. 8. Ours: the position codes, and keys pooled to 4 a side."""
    keys = on_map(lambda x: functional.avg_pool2d(x, math.ceil(len(keys) / 4)), keys)
    flat_queries, keys = ((x + position_codes(x)).flatten(0, 1) for x in (queries, keys))
    return attention(layer, flat_queries, keys, keys, 2).view_as(queries)


def gated_cross_attention(module, vf, plf):
    attended = map_attention(module.attention, plf, vf)  # Eq. 8
    gate = linear(module.gate, batch_norm(module.gate_norm, torch.cat([attended, vf], -1)).relu()).sigmoid()  # Eq. 9
    gated_fusion = gate * attended + (1 - gate) * vf  # Eq. 10
    return layer_norm(gated_fusion + vf, module.norm)  # Eq. 11


def scale_calibration(module, film):
    reduced = linear(module.weigh[0], film)  # ours: this layer comes before the pooling
    context = reduced.mean((0, 1)) + on_map(lambda x: functional.avg_pool2d(x, 3, 1, 1), reduced)
    return film * 2 * linear(module.weigh[2], context.relu()).sigmoid()  # Eq. 15. Ours: the 2


def global_context(module, sc):
    statistics = torch.stack([*(x.mean() for x in sc), *(x.std(correction=0) for x in sc)])
    size_logits = linear(module.size_logits[2], linear(module.size_logits[0], statistics).relu())
    shapes = torch.tensor([x.shape[:2] for x in sc]).float()
    target_size = (size_logits.softmax(0) @ shapes).round().long().tolist()  # Eq. 16
    weights = (module.level_logits.weight + size_logits).softmax(0)  # ours: the size logits
    gc = sum(weight * resize(x, target_size) for weight, x in zip(weights, sc, strict=True))
    alphas = linear(module.strengths, statistics).sigmoid()
    return [x + alpha * resize(gc, x.shape[:2]) for x, alpha in zip(sc, alphas, strict=True)]  # Eq. 17


def test_eq_8_to_17_multi_level_fusion():
    fusion = grounder(**FIVE_LEVELS)[0].fusion
    for gate in (fusion.cross_attention.gate, fusion.global_context.strengths):
        torch.nn.init.zeros_(gate.bias)  # they start nearly shut
    vf, lf = [torch.randn(side, side, 16) for side in SIDES], torch.randn(4, 4, 8)
    first, norm, _, second = fusion.text_projection
    plf = linear(second, batch_norm(norm, linear(first, lf)).relu())
    # Ours: the position codes, and that these three are resized rather than made on each level.
    placed = plf + position_codes(plf)
    gamma = linear(fusion.film_scale[2], linear(fusion.film_scale[0], placed).relu())  # Eq. 12
    beta = linear(fusion.film_shift[2], linear(fusion.film_shift[0], placed).relu())  # Eq. 13
    sc = []
    for x in vf:
        ca = gated_cross_attention(fusion.cross_attention, x, resize(plf, x.shape[:2]))
        sa = ca + fusion.self_attention_gain.weight * map_attention(fusion.self_attention, ca, ca)
        film = resize(gamma, x.shape[:2]) * sa + resize(beta, x.shape[:2])  # Eq. 14
        sc.append(scale_calibration(fusion.calibration, film))
    assert_near(as_maps(fusion(as_batch(vf), as_batch([lf])[0])), global_context(fusion.global_context, sc))


def test_eq_16_picks_a_size_for_each_sample():
    module = grounder()[0].fusion.global_context
    samples = [
        [scale * torch.randn(side, side + side // 2, 16) for side in SIDES[:3]] for scale in (0.1, 1.0, 3.0, 6.0)
    ]
    found = module([torch.cat(level) for level in zip(*map(as_batch, samples), strict=True)])
    for row, sc in enumerate(samples):
        assert_near(as_maps(level[row:] for level in found), global_context(module, sc))


def test_figure_6_attention_before_and_within_the_rpn():
    model, processor = grounder(**FIVE_LEVELS)
    sentences = model.text_encoder(processor(text="the ship")["input_ids"])
    before, within = model.text_attention, model.objectness_attention
    x, words = torch.randn(8, 8, 16), linear(before.text_projection, sentences.rows[0, sentences.mask[0]])
    read = attention(before.attention, (x + position_codes(x)).flatten(0, 1), words, words, 2).view_as(x)
    assert_near(as_maps(before(as_batch([x]), sentences)), [x + before.gain.weight.flatten() * read])

    logits, language = torch.randn(8, 8, 3), linear(within.language, sentences.maps[0].permute(1, 2, 0))
    both = torch.cat([logits, resize(language, (8, 8))], -1)
    pooled = on_map(lambda x: functional.max_pool2d(x, 2), both)
    queries, keys = (torch.cat([x, position_codes(x)], -1).flatten(0, 1) for x in (both, pooled))
    maps = attention_maps(linear(within.query, queries), linear(within.key, keys), 4)
    read = linear(within.out_proj, mix(maps, linear(within.value, keys))).view_as(logits)
    assert_near(as_maps(within(as_batch([logits]), sentences)), [logits + read])


def roi_features(head, levels, boxes):
    """7 × 7 RoIAlign on P2 to P5, then two layers with batch norms."""
    homes = torch.bucketize(ops.box_area(boxes).sqrt(), torch.tensor([56, 112, 224]), right=True)
    pooled = [ops.roi_align(level, [boxes], 7, 1 / (4 << home), 1, True) for home, level in enumerate(levels[:4])]
    x = torch.stack(pooled)[homes, torch.arange(len(boxes))].flatten(1)
    x = batch_norm(head.trunk[1], linear(head.trunk[0], x)).relu()
    return batch_norm(head.trunk[4], linear(head.trunk[3], x)).relu()


def rpn_losses(objectness, deltas, gt_box):
    """On all anchors, since the model's sample is large enough to hold them all."""
    anchors = [
        [stride * (x + 0.5), stride * (y + 0.5), 3 * stride / ratio**0.5, 3 * stride * ratio**0.5]
        for stride, side in zip(FIVE_LEVELS["feature_strides"], SIDES, strict=True)
        for y, x in np.ndindex(side, side)
        for ratio in (0.5, 1, 2)
    ]
    anchors = ops.box_convert(torch.tensor(anchors), "cxcywh", "xyxy")
    matches = Matcher(0.7, 0.3, allow_low_quality_matches=True)(ops.box_iou(gt_box, anchors))
    positive, sampled = matches == 0, matches != Matcher.BETWEEN_THRESHOLDS
    logits = torch.cat([level.flatten() for level in as_maps(objectness)])
    targets = BoxCoder((1, 1, 1, 1)).encode_single(gt_box.expand(int(positive.sum()), 4), anchors[positive])
    classification = functional.binary_cross_entropy_with_logits(logits[sampled], positive[sampled].float())
    return classification + functional.smooth_l1_loss(deltas[0, positive], targets, beta=1 / 9)


@pytest.mark.parametrize(("chag", "thresholds"), [(True, (0.55, 0.65, 0.75)), (False, (0.5,))])
def test_eq_18_to_20_the_cascade_and_the_loss(chag, thresholds):
    sizes = {"rpn_samples": 10_000, "rpn_candidates": 5000, "num_proposals": 2000}
    model, processor = grounder(**FIVE_LEVELS, **sizes, chag=chag, giou_weight=0.6)
    for weight in (model.rpn.steps.weight, *(head.regressor.weight for head in model.roi_heads.stages)):
        torch.nn.init.normal_(weight, std=0.01)  # so that a box fits at every stage
    rpn, attended, heads = calls_of(model.rpn, model.objectness_attention or model.rpn, model.roi_heads)
    inputs = processor(noise(128, 128), "the ship", size={"height": 128, "width": 128})
    model(**inputs)
    (objectness, deltas), (levels, proposals, *_) = rpn[0][1], heads[0][0]
    boxes = proposals.boxes[proposals.mask]
    gt_box = 0.5 + boxes[ops.box_iou(torch.tensor([[32.0, 32, 56, 56]]), boxes).argmax(1)]
    output = model(**inputs, labels=[{"boxes": ops.box_convert(gt_box / 128, "xyxy", "cxcywh")}])
    faster_rcnn, giou, logits = rpn_losses(attended[0][1] if chag else objectness, deltas, gt_box), 0, []
    for k, (head, threshold) in enumerate(zip(model.roi_heads.stages, thresholds, strict=True), 1):
        coder, x = BoxCoder((10 * k, 10 * k, 5 * k, 5 * k)), roi_features(head, levels, boxes)
        deltas, positive = linear(head.regressor, x), ops.box_iou(gt_box, boxes)[0] >= threshold
        refined, gt_boxes = coder.decode_single(deltas, boxes), gt_box.expand(int(positive.sum()), 4)  # Eq. 18
        logits.append(linear(head.classifier, x))
        faster_rcnn += functional.cross_entropy(logits[-1], positive.long())  # Eq. 19
        faster_rcnn += functional.l1_loss(deltas[positive], coder.encode_single(gt_boxes, boxes[positive]))
        giou += ops.generalized_box_iou_loss(refined[positive], gt_boxes, "mean")
        boxes = refined.clamp(0, 128)
    assert_near(output.loss, faster_rcnn + 0.6 * giou)  # Eq. 20
    score, best = (sum(logits) / len(logits)).softmax(-1)[:, 1].max(0)  # ours: the mean over the stages
    assert_near(output.scores[0, 0], score)
    assert_near(ops.box_convert(output.pred_boxes[0, 0], "cxcywh", "xyxy"), boxes[best] / 128)


def test_eq_21_to_23_mean_and_cumulative_iou():
    references, predictions = [[0, 0, 1000, 1000], [0, 0, 4, 4]], [[200, 0, 1000, 1000], [2, 2, 6, 6]]
    intersections, unions = np.array([800_000, 4]), np.array([1_000_000, 28])
    found = GroundingMetric(keep_in_memory=True).compute(predictions=predictions, references=references)
    assert found["meanIoU"] == pytest.approx(100 * sum(intersections / unions) / 2)  # Eq. 21
    assert found["cumIoU"] == pytest.approx(100 * sum(intersections) / sum(unions))  # Eq. 22
    assert found["cumIoU"] == pytest.approx(found["by_size"]["large"]["cumIoU"], abs=0.01)  # Eq. 23
