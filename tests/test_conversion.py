import sys

import pytest
import torch
import transformers
from helpers import tiny_tokenizer
from safetensors.torch import load_file, save_file

from skyground import RSDinoForObjectDetection
from skyground.hub.conversion import convert, convert_model

PROMPTS = torch.tensor([[101, 2000, 1012, 2001, 2002, 2003, 1012, 102], [101, 2004, 2005, 1012, 102, 0, 0, 0]])


def random_grounding_dino(family, out_indices=(2, 3, 4), **settings):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        backbone_config=transformers.SwinConfig(
            embed_dim=8, depths=[2, 2, 2, 2], num_heads=[1, 2, 2, 4], window_size=4, out_indices=list(out_indices)
        ),
        text_config=transformers.BertConfig(
            vocab_size=2100, hidden_size=24, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32
        ),
        **{"d_model": 64, "encoder_layers": 2, "decoder_layers": 3, "num_queries": 30, **settings},
        encoder_ffn_dim=96,
        decoder_ffn_dim=80,
    )
    model = getattr(transformers, f"{family}ForObjectDetection")(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
        # Unscaled logits of unit-variance features reach 30, where float32 itself is not good to 1e-4.
        model.model.decoder.layer_norm.weight.mul_(0.2)
    return model


def save_grounding_dino(folder):
    random_grounding_dino("MMGroundingDino").save_pretrained(folder)
    save_processor(folder)


def save_processor(folder):
    transformers.GroundingDinoProcessor(transformers.GroundingDinoImageProcessor(), tiny_tokenizer()).save_pretrained(
        folder
    )


def mend_text_positions(source, monkeypatch):
    """transformers 5.17 rounds its text position codes to integers, and puts each "." at position 0. 5.27 does not."""
    module = sys.modules[type(source).__module__]
    encode, masks = (
        module.encode_sinusoidal_position_embedding,
        module.generate_masks_with_special_tokens_and_transfer_map,
    )

    def mended_masks(*arguments):
        mask, _ = masks(*arguments)
        return mask, mask.tril(-1).sum(-1)

    if not hasattr(source.model, "special_tokens"):
        monkeypatch.setattr(
            module, "encode_sinusoidal_position_embedding", lambda places, **sizes: encode(places.float(), **sizes)
        )
        monkeypatch.setattr(module, "generate_masks_with_special_tokens_and_transfer_map", mended_masks)


def assert_same_function(source, model):
    inputs = {
        "pixel_values": torch.randn(2, 3, 150, 203),
        "input_ids": PROMPTS,
        "attention_mask": (PROMPTS > 0).long(),
        "token_type_ids": torch.zeros_like(PROMPTS),
        "pixel_mask": torch.ones(2, 150, 203, dtype=torch.long),
    }
    with torch.no_grad():
        expected, found = source(**inputs), model(**inputs)
    assert expected.pred_boxes.std() > 0.05
    torch.testing.assert_close(found.pred_boxes, expected.pred_boxes, atol=1e-4, rtol=0)
    torch.testing.assert_close(found.logits, expected.logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("GroundingDino", {}),
        ("GroundingDino", {"decoder_bbox_embed_share": False}),
        ("MMGroundingDino", {}),
        ("MMGroundingDino", {"out_indices": (1, 2, 3, 4), "num_feature_levels": 5}),
    ],
)
def test_converted_model_computes_the_same_function_also_after_saving(family, settings, tmp_path, monkeypatch):
    source = random_grounding_dino(family, **settings)
    mend_text_positions(source, monkeypatch)
    model = convert_model(source)
    assert_same_function(source, model)
    model.save_pretrained(tmp_path)
    assert_same_function(source, RSDinoForObjectDetection.from_pretrained(tmp_path))


def test_one_training_step_moves_the_new_modules():
    model = convert_model(random_grounding_dino("GroundingDino")).train()
    parts = ("refiners.0.gain", "refiners.3.gain", "blend", "ffn.conv.weight", "ffn.value.weight")
    watched = {name: value for name, value in model.named_parameters() if any(part in name for part in parts)}
    before = {name: value.detach().clone() for name, value in watched.items()}
    labels = [{"class_labels": torch.tensor([0]), "boxes": torch.tensor([[0.4, 0.5, 0.2, 0.3]])}] * 2
    model(torch.randn(2, 3, 96, 96), PROMPTS, (PROMPTS > 0).long(), labels=labels).loss.backward()
    torch.optim.Adam(model.parameters()).step()
    assert len(watched) == 10
    assert [name for name in watched if torch.equal(watched[name], before[name])] == []


def test_a_weight_with_no_place_is_an_error():
    source = random_grounding_dino("GroundingDino")
    source.model.extra = torch.nn.Linear(2, 2)
    with pytest.raises(ValueError, match=r"model\.extra\.weight has no place"):
        convert_model(source)


@pytest.mark.parametrize("shard_size", ["1GB", "200KB"])
def test_each_layer_gets_its_own_head_even_where_transformers_ties_them(shard_size, tmp_path, monkeypatch):
    source = random_grounding_dino("MMGroundingDino", decoder_bbox_embed_share=False, decoder_cls_embed_share=False)
    for layer, head in enumerate(source.bbox_embed):
        head.layers[2].bias = torch.nn.Parameter(torch.full((4,), float(layer)))
        source.model.decoder.bbox_embed[layer] = head
    source.save_pretrained(tmp_path, max_shard_size=shard_size)
    save_processor(tmp_path)
    load = type(source).from_pretrained

    def load_as_5_17_does(*arguments, **options):
        model, report = load(*arguments, **options)
        for heads in (model.bbox_embed, model.model.decoder.bbox_embed):
            heads[1] = heads[2] = heads[0]
        return model, report

    monkeypatch.setattr(type(source), "from_pretrained", load_as_5_17_does)
    assert [head[4].bias[0].item() for head in convert(tmp_path)[0].decoder.box_heads] == [0, 1, 2]


def test_a_missing_weight_is_an_error(tmp_path):
    save_grounding_dino(tmp_path)
    weights = {name: tensor.clone() for name, tensor in load_file(tmp_path / "model.safetensors").items()}
    del weights["model.enc_output.weight"]
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(ValueError, match=r"has no weights for model\.enc_output\.weight"):
        convert(tmp_path)
