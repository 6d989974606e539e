"""The multimodal decoder (section 3.5)."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import initialization as transformers_init
from transformers.activations import ACT2FN
from transformers.modeling_layers import GradientCheckpointingLayer

from .common_layers import Attention, ConstantLinear, FeedForward, Linear
from .configuration_rs_dino import RSDinoConfig
from .dino_deformable import DeformableAttention
from .dino_denoising import Denoising
from .dino_geometry import Geometry, TokenGrid
from .dino_heads import BoxHead, ClassHead, Prediction
from .dino_image_encoder import ImageFeatures
from .dino_query_selection import Queries, grid_columns
from .dino_text_encoder import TextFeatures


class Decoded(NamedTuple):
    """Denoising queries come first, if there are any."""

    predictions: list[Prediction]  # the last layer's, or every layer's
    token_logits: Tensor  # B, Q, T: the last layer's, for each text token
    hidden_states: list[Tensor]  # B, Q, D: the queries before the first layer and after each


class QueryGridConv(nn.Conv2d):
    """A 3×3 depth-wise convolution over queries in grid order. Starts as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, padding=1, groups=channels)

    def reset_parameters(self) -> None:
        transformers_init.copy_(self.weight, functional.pad(torch.ones(self.out_channels, 1, 1, 1), (1, 1, 1, 1)))
        nn.init.zeros_(self.get_parameter("bias"))

    def forward(self, queries: Tensor, denoising_count: int = 0) -> Tensor:
        denoising, matching = queries.split([denoising_count, queries.shape[1] - denoising_count], 1)
        count = matching.shape[1]
        columns = grid_columns(matching.shape[1])
        grid = functional.pad(matching, (0, 0, 0, -count % columns)).unflatten(1, (-1, columns))  # B, rows, columns, C
        matching = super().forward(grid.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1, 2)[:, :count]
        if not denoising_count:
            return matching
        # Denoising queries come from the answers, so they get the centre tap and have no neighbours.
        return torch.cat([denoising * self.weight[:, 0, 1, 1] + self.bias, matching], 1)


class QueryFeedForward(FeedForward):
    """CGFFN (Figure 4). Without its value branch it is ConvFFN, without its convolution a GLU, without both an FFN."""

    def __init__(self, config: RSDinoConfig) -> None:
        width, hidden, kind = config.d_model, config.decoder_ffn_dim, config.decoder_ffn
        super().__init__(width, hidden, ACT2FN[config.activation_function])
        self.conv = QueryGridConv(hidden) if kind in ("conv_ffn", "cgffn") else None
        self.value = ConstantLinear(width, hidden, start=1.0) if kind in ("glu", "cgffn") else None

    def forward(self, hidden: Tensor, denoising_count: int = 0) -> Tensor:
        gate = self.fc1(hidden)
        gate = self.activation_fn(gate if self.conv is None else self.conv(gate, denoising_count))
        return self.fc2(gate if self.value is None else gate * self.value(hidden))


class DecoderLayer(GradientCheckpointingLayer):
    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__()
        width, heads, eps = config.d_model, config.decoder_attention_heads, config.layer_norm_eps
        self.self_attention = Attention(width, heads)
        self.self_attention_norm = nn.LayerNorm(width, eps)
        self.text_attention = Attention(width, heads)
        self.text_attention_norm = nn.LayerNorm(width, eps)
        self.image_attention = DeformableAttention(width, heads, len(config.feature_strides), config.decoder_n_points)
        self.image_attention_norm = nn.LayerNorm(width, eps)
        self.ffn = QueryFeedForward(config)
        self.ffn_norm = nn.LayerNorm(width, eps)

    def forward(
        self,
        hidden: Tensor,
        positions: Tensor,
        boxes: Tensor,
        visual: Tensor,
        grid: TokenGrid,
        words: Tensor,
        word_mask: Tensor,
        mask: Tensor | None,
        denoising_count: int,
    ) -> Tensor:
        queries = keys = hidden + positions
        hidden = self.self_attention_norm(hidden + self.self_attention(queries, keys, hidden, mask))
        from_text = self.text_attention(hidden + positions, words, words, word_mask[:, None, None])
        hidden = self.text_attention_norm(hidden + from_text)
        references = grid.references_of(boxes, self.image_attention.points)
        from_image = self.image_attention(hidden + positions, visual, references, grid.layout)
        hidden = self.image_attention_norm(hidden + from_image)
        return self.ffn_norm(hidden + self.ffn(hidden, denoising_count))


class Decoder(nn.Module):
    def __init__(self, config: RSDinoConfig) -> None:
        super().__init__()
        width, depth = config.d_model, config.decoder_layers
        self.position_head = nn.Sequential(Linear(2 * width, width), nn.ReLU(), Linear(width, width))
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(depth))
        self.norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.box_heads = nn.ModuleList(BoxHead(width) for _ in range(1 if config.share_box_heads else depth))
        self.class_heads = nn.ModuleList(ClassHead(config) for _ in range(depth))

    def forward(
        self,
        queries: Queries,
        denoising: Denoising | None,
        image: ImageFeatures,
        text: TextFeatures,
        geometry: Geometry,
        every_layer: bool,
    ) -> Decoded:
        hidden, boxes, mask, denoising_count = queries.content, queries.boxes, None, 0
        if denoising is not None:
            hidden = torch.cat([denoising.content, hidden], 1)
            boxes = torch.cat([denoising.boxes, boxes], 1)
            mask, denoising_count = denoising.mask, denoising.boxes.shape[1]
        memory = (image.tokens, geometry.grid, text.tokens, text.mask)
        predictions, hidden_states = [], [hidden]
        for depth, (layer, class_head) in enumerate(zip(self.layers, self.class_heads, strict=True)):
            box_head = self.box_heads[depth % len(self.box_heads)]
            anchors = boxes.detach()
            positions = self.position_head(geometry.box_positions(anchors).to(hidden))
            hidden = layer(hidden, positions, anchors, *memory, mask, denoising_count)
            hidden_states.append(hidden)
            is_last = depth == len(self.layers) - 1
            if every_layer or is_last:
                normed = self.norm(hidden)
                # `boxes` keeps its gradient here, so a loss also trains the layer before: DINO's "look forward twice".
                predictions.append(Prediction(class_head(normed, text), geometry.refine(boxes, box_head(normed))))
            if not is_last:
                boxes = geometry.refine(anchors, box_head(hidden))
        return Decoded(predictions, cast(ClassHead, class_head).token_logits(normed, text), hidden_states)
