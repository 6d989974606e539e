"""Tiny models and small files that the tests share."""

import string
from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch
import transformers
from rasterio.transform import from_origin
from torch.utils._python_dispatch import TorchDispatchMode

import skyground
from skyground.data.synthetic import Placed, draw_scene
from skyground.training.ranker.running import make_processor

REPOSITORY = Path(__file__).parent.parent
REAL_DATA = REPOSITORY.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real datasets are not beside this checkout")

WORDS = "the a on left right ship airplane storage tank tennis basketball court small vehicle".split()  # noqa: SIM905
LETTERS = [*string.ascii_lowercase, *string.digits]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "?", ",", *WORDS[2:], "the", *LETTERS]
VOCABULARY += [f"##{letter}" for letter in LETTERS]
TINY_RS_DINO = {
    **{"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64},
    **{"encoder_attention_heads": 4, "decoder_attention_heads": 2, "encoder_n_points": 2, "decoder_n_points": 2},
    **{"num_queries": 20, "denoising_pairs": 4, "feature_strides": (8, 16, 32), "tile_size": 128, "tile_overlap": 32},
}
TINY_FR = {
    **{"pyramid_dim": 16, "attention_heads": 2, "text_rows": 7, "text_grid": 4, "key_grid": 4, "anchor_cells": 3.0},
    **{"rpn_samples": 32, "rpn_candidates": 60, "num_proposals": 16, "roi_samples": 16, "roi_dim": 32},
    **{"feature_strides": (8, 16, 32), "tile_size": 128, "tile_overlap": 32},
}
UTM = {"crs": "EPSG:32633", "transform": from_origin(500_000, 5_000_000, 0.5, 0.5)}


def tiny_tokenizer():
    return transformers.BertTokenizer(
        vocab={word: index for index, word in enumerate(VOCABULARY)}, model_max_length=512
    )


def tiny_encoders():
    return {
        "backbone_config": transformers.SwinConfig(
            embed_dim=8, depths=[1, 1, 1, 1], num_heads=[1, 1, 2, 2], window_size=4, drop_path_rate=0.0
        ),
        "text_config": transformers.BertConfig(
            vocab_size=len(VOCABULARY),
            hidden_size=16,
            num_hidden_layers=1,
            num_attention_heads=2,
            intermediate_size=32,
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
        ),
    }


def tiny_rs_dino(**changes):
    torch.manual_seed(0)
    tokens = {"cls_token_id": 2, "sep_token_id": 3, "separator_token_ids": (5, 6)}
    model = skyground.RSDinoForObjectDetection(
        skyground.RSDinoConfig(**{**tiny_encoders(), **tokens, **TINY_RS_DINO, **changes})
    )
    image_processor = transformers.GroundingDinoImageProcessor(do_resize=False)
    return model.eval(), skyground.RSDinoProcessor(image_processor, tiny_tokenizer())


def tiny_fr(model_class=skyground.FRForVisualGrounding, tokenizer=None, **changes):
    torch.manual_seed(0)
    model = model_class(skyground.FRGroundingConfig(**{**tiny_encoders(), **TINY_FR, **changes}))
    image_processor = transformers.ViTImageProcessor(size={"height": 64, "width": 64})
    return model.eval(), skyground.FRGroundingProcessor(image_processor, tokenizer or tiny_tokenizer())


def tiny_ranker():
    torch.manual_seed(0)
    sizes = {"pointer_dim": 8, "condition_dim": 8, "patch_dim": 4}
    config = skyground.BoxRankerConfig(text_config=tiny_encoders()["text_config"], **sizes)
    return skyground.BoxRankerForVisualGrounding(config).eval(), make_processor(tiny_tokenizer())


def shaken(model):
    """Many weights start at zero or as the identity, which would hide faults behind them."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def random_labels(count, label_count):
    boxes = torch.cat([0.2 + 0.6 * torch.rand(count, 2), 0.05 + 0.2 * torch.rand(count, 2)], 1)
    return {"class_labels": torch.randint(label_count, (count,)), "boxes": boxes}


class Operations(TorchDispatchMode):
    """Lists the operators that a block runs."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        self.names.append(operator.__name__.partition(".")[0])
        return operator(*arguments, **(keywords or {}))


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(1, 256, (height, width, 3), dtype=np.uint8)


def two_object_scene(labels, seed):
    """Two objects, one in each half of a 64 px image."""
    rng = np.random.default_rng(seed)
    objects = [
        Placed(label, x + rng.uniform(-3, 3), rng.uniform(16, 48), rng.uniform(19, 24))
        for label, x in zip(labels, (16, 48), strict=True)
    ]
    return draw_scene((64, 64), objects, seed=seed)


def write_raster(path, pixels, mask=None, colours=None, **profile):
    pixels = np.atleast_3d(pixels)
    height, width, count = pixels.shape
    profile = {"driver": "GTiff", **UTM, **profile}
    with rasterio.open(path, "w", height=height, width=width, count=count, dtype=pixels.dtype, **profile) as raster:
        if colours:
            raster.colorinterp = [rasterio.enums.ColorInterp[colour] for colour in colours]
        raster.write(np.moveaxis(pixels, -1, 0))
        if mask is not None:
            raster.write_mask(mask)
    return path


def corners(found):
    return np.array([list(item["box"].values()) for item in found]).reshape(-1, 4)
