import pytest
import torch
import transformers
from helpers import shaken

from skyground.modeling import common_swin


@pytest.mark.parametrize(("size", "side"), [((14, 14), 7), ((9, 16), 7), ((3, 2), 4), ((13, 25), 12)])
@pytest.mark.parametrize("is_shifted", [False, True])
def test_swin_block_equals_transformers(size, side, is_shifted):
    torch.manual_seed(0)
    config = transformers.SwinConfig(embed_dim=12, depths=[2], num_heads=[3], window_size=side, drop_path_rate=0.5)
    stock = shaken(transformers.SwinModel(config).encoder.layers[0].blocks[is_shifted])
    tokens = torch.randn(4, size[0] * size[1], 12)
    torch.manual_seed(1)
    expected = stock(tokens, size, always_partition=True)[0]
    torch.manual_seed(1)
    torch.testing.assert_close(common_swin.SwinBlock(stock)(tokens, size), expected)
