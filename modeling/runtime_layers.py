"""Every layer that has a faster way to run, as a subclass. `speed_up` puts them into a model that is already built."""

import torch
from torch import Tensor, nn
from transformers.models.swin.modeling_swin import SwinMLP

from .common_layers import Attention, FeedForward
from .common_stage_attention import MSLKA, DepthwiseConv
from .common_swin import SwinBlock, Windows, window_attention
from .dino_decoder import DecoderLayer
from .dino_deformable import DeformableAttention, sample_levels
from .dino_enhancer import BidirectionalAttention, DifferentialAttention, EnhancerLayer
from .dino_text_encoder import TextEncoder
from .fr_chag import ImageToTextAttention
from .fr_fusion import GatedCrossAttention, MultiLevelFusion, ScaleCalibration
from .fr_global_context import GlobalContext
from .fr_roi_heads import POOLED_SIDE, RoIHead
from .fr_rpn import RegionProposalNetwork, padded_nms
from .kernel_base import use_kernels
from .kernel_deformable import fused_sampling
from .kernel_depthwise import fused_depthwise
from .kernel_nms import MOST_CANDIDATES, fused_nms
from .kernel_windows import LARGEST_WINDOW, fused_windows
from .runtime_compiling import compiled
from .runtime_fast_paths import FastPath, fast_paths_are_on
from .runtime_gradients import attend_by_head, batch_norm
from .runtime_phrases import encode_remembered
from .runtime_shortcuts import depthwise_convolution, feed_forward, in_pieces, is_cpu_inference, sample_in_pieces

TRAINING_LENGTH_MULTIPLE = 32  # of prompts on a GPU, where each length is compiled apart


def _keep_the_same_boxes(found: Tensor, expected: Tensor) -> bool:
    """Nearly all, since rounding decides for a pair of boxes whose IoU is just at the threshold."""
    shared = [torch.isin(*pair) for rows in zip(found, expected, strict=True) for pair in (rows, rows[::-1])]
    return all(float(is_shared.float().mean()) >= 0.98 for is_shared in shared)


DEFORMABLE_KERNEL = FastPath("the Triton kernel for deformable attention")
WINDOW_KERNEL = FastPath("the Triton kernel for Swin's windows")
DEPTHWISE_KERNEL = FastPath("the Triton kernel for depth-wise convolutions")
NMS_KERNEL = FastPath("the Triton kernel for NMS", _keep_the_same_boxes)


class FastFeedForward(FeedForward):
    forward = feed_forward


class FastAttention(Attention):
    by_head = attend_by_head


class FastDifferentialAttention(DifferentialAttention):
    by_head = attend_by_head


class FastBatchNorm2d(nn.BatchNorm2d):
    def forward(self, input: Tensor) -> Tensor:
        return batch_norm(self, input)


class FastSwinMLP(SwinMLP):
    forward = feed_forward


class FastSwinBlock(SwinBlock):
    transform = compiled(SwinBlock.transform)
    feed_forward = in_pieces(SwinBlock.feed_forward)

    @staticmethod
    def attend(
        queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, windows: Windows, dropout: float = 0.0
    ) -> Tensor:
        if not use_kernels(queries) or bias.shape[1] > LARGEST_WINDOW or dropout:
            return window_attention(queries, keys, values, bias, windows, dropout)
        return WINDOW_KERNEL.run(_fused_windows, window_attention, queries, keys, values, bias, windows)


def _fused_windows(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, windows: Windows) -> Tensor:
    return fused_windows(queries, keys, values, bias, windows.indices, windows.regions, len(windows.inverse))


class FastDepthwiseConv(DepthwiseConv):
    def forward(self, features: Tensor) -> Tensor:
        if not use_kernels(features):
            return depthwise_convolution(self, features)
        return DEPTHWISE_KERNEL.run(_fused_depthwise, depthwise_convolution, self, features)


def _fused_depthwise(conv: nn.Conv2d, features: Tensor) -> Tensor:
    taps = conv.weight[:, 0].permute(1, 2, 0)  # side, side, C
    return fused_depthwise(features.permute(0, 2, 3, 1), taps, conv.bias, conv.dilation[0]).permute(0, 3, 1, 2)


class FastMSLKA(MSLKA):
    forward = compiled(MSLKA.forward)


class FastTextEncoder(TextEncoder):
    encode_rows = encode_remembered

    def length_multiple(self) -> int:
        return (
            TRAINING_LENGTH_MULTIPLE if self.training and self.projection.weight.is_cuda else super().length_multiple()
        )


class FastDeformableAttention(DeformableAttention):
    @staticmethod
    def sample(values: Tensor, offsets: Tensor, weights: Tensor, references: Tensor, layout: Tensor) -> Tensor:
        if not use_kernels(values):
            return sample_in_pieces(values, offsets, weights, references, layout)
        return DEFORMABLE_KERNEL.run(fused_sampling, sample_levels, values, offsets, weights, references, layout)


class FastBidirectionalAttention(BidirectionalAttention):
    forward = compiled(BidirectionalAttention.forward)
    attend_to_text = in_pieces(BidirectionalAttention.attend_to_text)


class FastEnhancerLayer(EnhancerLayer):
    enhance_image = compiled(EnhancerLayer.enhance_image)
    feed_forward = in_pieces(EnhancerLayer.feed_forward)


class FastDecoderLayer(DecoderLayer):
    forward = compiled(DecoderLayer.forward)


class FastGatedCrossAttention(GatedCrossAttention):
    fuse = in_pieces(GatedCrossAttention.fuse)


class FastScaleCalibration(ScaleCalibration):
    scale = in_pieces(ScaleCalibration.scale)


class FastGlobalContext(GlobalContext):
    def padded_size(self, heights: Tensor, widths: Tensor, finest: tuple[int, int]) -> tuple[int, int]:
        if fast_paths_are_on() and is_cpu_inference(heights) and (heights + widths).isfinite().all():
            return int(heights.max()), int(widths.max())
        return finest


class FastMultiLevelFusion(MultiLevelFusion):
    forward = compiled(MultiLevelFusion.forward)
    modulate = in_pieces(MultiLevelFusion.modulate)


class FastImageToTextAttention(ImageToTextAttention):
    forward = compiled(ImageToTextAttention.forward)
    attend = in_pieces(ImageToTextAttention.attend)


class FastRegionProposalNetwork(RegionProposalNetwork):
    @staticmethod
    def nms(boxes: Tensor, count: int, iou_threshold: float) -> Tensor:
        if not use_kernels(boxes) or boxes.shape[1] > MOST_CANDIDATES:
            return padded_nms(boxes, count, iou_threshold)
        return NMS_KERNEL.run(fused_nms, padded_nms, boxes, count, iou_threshold)


class FastRoIHead(RoIHead):
    extract = in_pieces(RoIHead.extract, weight=POOLED_SIDE)


FAST_LAYERS = {
    layer.__base__: layer
    for layer in (
        *(FastFeedForward, FastAttention, FastDifferentialAttention, FastBatchNorm2d),
        *(FastSwinMLP, FastSwinBlock, FastDepthwiseConv, FastMSLKA),
        *(FastTextEncoder, FastDeformableAttention, FastBidirectionalAttention, FastEnhancerLayer, FastDecoderLayer),
        *(FastGatedCrossAttention, FastScaleCalibration, FastGlobalContext, FastMultiLevelFusion),
        *(FastImageToTextAttention, FastRegionProposalNetwork, FastRoIHead),
    )
}


def speed_up(model: nn.Module) -> None:
    """Weights and their names stay as they are, and so does a subclass of your own."""
    for module in model.modules():
        module.__class__ = FAST_LAYERS.get(type(module), type(module))
