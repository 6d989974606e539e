"""Four-stage image backbones (strides 4 to 32) that let a module refine each stage before it feeds the next."""

from collections.abc import Iterable

import timm
import torch
from torch import Tensor, nn
from transformers import SwinBackbone, SwinConfig

from .common_stage_attention import STAGE_ATTENTION
from .common_swin import SwinBlock
from .configuration_base import SkygroundConfig

STAGE_STRIDES = (4, 8, 16, 32)


class SwinStages(nn.Module):
    """transformers' Swin. Returns the stages from `first_stage` on."""

    def __init__(self, config: SwinConfig, first_stage: int) -> None:
        super().__init__()
        config.out_features = [f"stage{stage + 1}" for stage in range(first_stage, 4)]
        self.network = SwinBackbone(config)
        for stage in self.network.swin.encoder.layers:
            stage.blocks = nn.ModuleList(map(SwinBlock, stage.blocks))
        # The classifier's norm never gets a gradient, which DDP refuses.
        self.network.swin.layernorm = nn.Identity()
        self.channels = [config.embed_dim << stage for stage in range(4)]

    def load_pretrained(self, name: str) -> None:
        pretrained = SwinBackbone.from_pretrained(name, use_safetensors=True, use_kernels=False).swin
        pretrained.layernorm = nn.Identity()
        self.network.swin.load_state_dict(pretrained.state_dict())

    def first_stages(self, count: int) -> list[nn.Module]:
        """The stem, and so many stages after it."""
        return [self.network.swin.embeddings, *self.network.swin.encoder.layers[:count]]

    def forward(self, pixels: Tensor, refiners: Iterable[nn.Module]) -> list[Tensor]:
        tokens, size = self.network.swin.embeddings(pixels.contiguous(memory_format=torch.channels_last))
        norms, outputs = self.network.hidden_states_norms, []
        for number, (stage, refine) in enumerate(zip(self.network.swin.encoder.layers, refiners, strict=True), 1):
            for block in stage.blocks:
                tokens = block(tokens, size)
            features = tokens.unflatten(1, size).permute(0, 3, 1, 2)  # B, C, H, W
            features = refine(features).permute(0, 2, 3, 1)  # B, H, W, C
            if f"stage{number}" in norms:
                outputs.append(norms[f"stage{number}"](features).permute(0, 3, 1, 2))
            if stage.downsample is not None:
                tokens = stage.downsample(features.flatten(1, 2).contiguous(), size)
                size = ((size[0] + 1) // 2, (size[1] + 1) // 2)
        return outputs


class TimmStages(nn.Module):
    """A sequential convolutional network from timm. Returns the stages from `first_stage` on."""

    def __init__(self, name: str, first_stage: int) -> None:
        super().__init__()
        self.network = self._create(name, pretrained=False)
        self.channels = self.network.feature_info.channels()
        self.first_stage = first_stage
        is_sequential = hasattr(self.network, "return_layers") and self.network.output_fmt == "NCHW"
        if not is_sequential or tuple(self.network.feature_info.reduction()) != STAGE_STRIDES:
            raise ValueError(f"timm's {name} is not a sequential convolutional network with strides {STAGE_STRIDES}")

    @staticmethod
    def _create(name: str, pretrained: bool) -> timm.models.FeatureListNet:
        return timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=(-4, -3, -2, -1))

    def load_pretrained(self, name: str) -> None:
        self.network.load_state_dict(self._create(name, pretrained=True).state_dict())

    def first_stages(self, count: int) -> list[nn.Module]:
        """The stem, and so many stages after it."""
        outputs = [index for index, name in enumerate(self.network) if name in self.network.return_layers]
        return list(self.network.values())[: outputs[count - 1] + 1 if count else outputs[0]]

    def forward(self, pixels: Tensor, refiners: Iterable[nn.Module]) -> list[Tensor]:
        features = pixels.contiguous(memory_format=torch.channels_last)
        remaining = iter(refiners)
        outputs = []
        for name, layer in self.network.items():
            features = layer(features)
            if name in self.network.return_layers:
                features = next(remaining)(features)
                outputs.append(features)
        return outputs[self.first_stage :]


class StagedEncoder(nn.Module):
    """The backbone that a config names, with its attention after the last `attention_stages` stages."""

    def __init__(self, config: SkygroundConfig) -> None:
        super().__init__()
        first_stage = STAGE_STRIDES.index(config.feature_strides[0])
        self.backbone = (
            TimmStages(config.timm_backbone, first_stage)
            if config.timm_backbone
            else SwinStages(config.backbone_config, first_stage)
        )
        attention = STAGE_ATTENTION[config.stage_attention]
        self.refiners = nn.ModuleList(
            attention(channels) if stage >= 4 - config.attention_stages else nn.Identity()
            for stage, channels in enumerate(self.backbone.channels)
        )
        self.channels = self.backbone.channels[first_stage:]
