"""The collaborative feature enhancement layers (section 3.3, Figure 3)."""

import math

import torch
from torch import Tensor, nn
from transformers.activations import ACT2FN
from transformers.modeling_layers import GradientCheckpointingLayer

from .common_layers import Attention, FeedForward, Learned, Linear, sine_encoding
from .configuration_rs_dino import RSDinoConfig
from .dino_deformable import DeformableAttention
from .dino_geometry import TokenGrid, make_geometry
from .dino_image_encoder import ImageFeatures
from .dino_text_encoder import TextFeatures


class BidirectionalAttention(nn.Module):
    """Image-to-text and text-to-image attention from one matrix of scores.

        scores = image_query(image) text_key(text)ᵀ / √C
        image += image_gain * image_out(softmax(scores) text_value(text))
        text  += text_gain * text_out(softmax(scoresᵀ) image_value(image))

    An image has thousands of tokens and a prompt dozens, so the three image-side projections are folded into the
    text side instead of being applied to the image: the same function for a fraction of the arithmetic.
    """

    def __init__(self, width: int, inner: int, heads: int, eps: float) -> None:
        super().__init__()
        self.heads = heads
        self.image_norm, self.text_norm = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.image_query, self.text_key = Linear(width, inner), Linear(width, inner)
        self.image_value, self.text_value = Linear(width, inner), Linear(width, inner)
        self.image_out, self.text_out = Linear(inner, width), Linear(inner, width)
        self.image_gain, self.text_gain = Learned(width, mean=1e-4), Learned(width, mean=1e-4)

    def forward(self, image: Tensor, text: Tensor, text_mask: Tensor) -> tuple[Tensor, Tensor]:
        image, text = self.image_norm(image), self.text_norm(text)
        by_head = (self.heads, -1)
        keys = self.text_key(text).unflatten(-1, by_head)  # B, T, heads, C
        keys = keys * keys.shape[-1] ** -0.5
        folded_keys = torch.einsum("bthc,hcd->bhtd", keys, self.image_query.weight.unflatten(0, by_head))
        scores = image @ folded_keys.flatten(1, 2).transpose(1, 2)  # B, N, heads * T

        # The query bias is the same for every image token, so only the softmax over the text sees it.
        key_bias = torch.einsum("bthc,hc->bht", keys, self.image_query.bias.unflatten(0, by_head))
        key_bias = key_bias.masked_fill(~text_mask[:, None], -torch.inf)
        values = self.text_value(text).unflatten(-1, by_head)
        folded_values = torch.einsum("bthc,dhc->bhtd", values, self.image_out.weight.unflatten(1, by_head))
        folded_values = (folded_values + self.image_out.bias / self.heads) * self.image_gain.weight

        # The softmax over the image is written out, as PyTorch's is slow along a long axis that is not the last.
        over_image = (scores - scores.detach().amax(1, keepdim=True)).exp()
        over_image = over_image * (1 / over_image.sum(1, keepdim=True, dtype=torch.float32)).to(over_image.dtype)
        pooled = (over_image.transpose(1, 2) @ image).unflatten(1, by_head)  # B, heads, T, D
        gathered = torch.einsum("bhtd,hcd->bthc", pooled, self.image_value.weight.unflatten(0, by_head))
        text_update = self.text_out(gathered.flatten(2) + self.image_value.bias)

        image = self.attend_to_text(image, scores, key_bias=key_bias, folded_values=folded_values)
        return image, text + self.text_gain.weight * text_update

    def attend_to_text(self, image: Tensor, scores: Tensor, *, key_bias: Tensor, folded_values: Tensor) -> Tensor:
        over_text = (scores.unflatten(2, (self.heads, -1)) + key_bias[:, None]).softmax(-1)  # B, N, heads, T
        return image + over_text.flatten(2) @ folded_values.flatten(1, 2)


class DifferentialAttention(Attention):
    """One attention map minus λ times another (Ye et al., 2024). At `blend` zero it is plain attention."""

    def __init__(self, width: int, heads: int, depth: int) -> None:
        super().__init__(width, heads)
        self.second_query, self.second_key = Linear(width, width), Linear(width, width)
        self.lambda_init = 0.8 - 0.6 * math.exp(-0.3 * depth)
        self.lambda_factors = Learned(2, 2, width // heads, std=0.1)
        self.head_norm = nn.RMSNorm(width // heads, eps=1e-5)
        self.blend = Learned(1, mean=1.0)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        value = self.value(value)
        first = self.by_head(self.query(query), self.key(key), value, mask)
        second = self.by_head(self.second_query(query), self.second_key(key), value, mask)
        exp_qk1, exp_qk2 = self.lambda_factors.weight.prod(1).sum(-1).exp()
        lambda_full = exp_qk1 - exp_qk2 + self.lambda_init
        difference = (first - lambda_full * second).to(lambda_full.dtype)  # B, T, heads, C
        difference = self.head_norm(difference) * (1 - self.lambda_init)
        return self.out_proj((first + self.blend.weight * (difference - first)).flatten(2))


class EnhancerLayer(GradientCheckpointingLayer):
    def __init__(self, config: RSDinoConfig, depth: int) -> None:
        super().__init__()
        width, heads, hidden = config.d_model, config.encoder_attention_heads, config.encoder_ffn_dim
        activation, eps = ACT2FN[config.activation_function], config.layer_norm_eps
        self.fusion = BidirectionalAttention(width, hidden // 2, heads // 2, eps)
        self.text_attention = DifferentialAttention(width, heads // 2, depth)
        self.text_attention_norm = nn.LayerNorm(width, eps)
        self.text_ffn = FeedForward(width, hidden // 2, activation)
        self.text_ffn_norm = nn.LayerNorm(width, eps)
        levels = len(config.feature_strides) - config.neck_levels
        self.image_attention = DeformableAttention(width, heads, levels, config.encoder_n_points)
        self.image_attention_norm = nn.LayerNorm(width, eps)
        self.image_ffn = FeedForward(width, hidden, activation)
        self.image_ffn_norm = nn.LayerNorm(width, eps)

    def forward(
        self, image: ImageFeatures, text: TextFeatures, grid: TokenGrid, image_positions: Tensor, text_positions: Tensor
    ) -> tuple[ImageFeatures, TextFeatures]:
        visual, words = self.fusion(image.tokens, text.tokens, text.mask)

        queries = keys = words + text_positions
        words = self.text_attention_norm(words + self.text_attention(queries, keys, words, text.phrase_mask[:, None]))
        words = self.text_ffn_norm(words + self.text_ffn(words))
        return image._replace(tokens=self.enhance_image(visual, image_positions, grid)), text._replace(tokens=words)

    def enhance_image(self, visual: Tensor, positions: Tensor, grid: TokenGrid) -> Tensor:
        attended = self.image_attention(visual + positions, visual, grid.references, grid.layout)
        return self.feed_forward(visual, attended)

    def feed_forward(self, visual: Tensor, attended: Tensor) -> Tensor:
        visual = self.image_attention_norm(visual + attended)
        return self.image_ffn_norm(visual + self.image_ffn(visual))


class Enhancer(nn.Module):
    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__()
        self.config = config
        self.level_embedding = Learned(len(config.feature_strides) - config.neck_levels, config.d_model, std=1.0)
        self.layers = nn.ModuleList(EnhancerLayer(config, depth) for depth in range(config.encoder_layers))

    def forward(self, image: ImageFeatures, text: TextFeatures) -> tuple[ImageFeatures, TextFeatures]:
        geometry = make_geometry(self.config, image, training=False)
        levels = self.level_embedding.weight
        image_positions = nn.functional.embedding(geometry.grid.levels, levels) + geometry.token_positions()  # N, D
        image_positions = image_positions.to(levels)
        text_positions = sine_encoding(text.positions[..., None], levels.shape[1]).to(levels)
        for layer in self.layers:
            image, text = layer(image, text, geometry.grid, image_positions, text_positions)
        return image, text
