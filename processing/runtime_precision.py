"""What a device can do: the precision that a model runs in when its user names none, and the end of its memory."""

import re
from typing import Any

import torch
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES


def has_native_bfloat16(device_type: str) -> bool:
    """Where bfloat16 is emulated, it is many times slower than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def fast_dtype(device: torch.device, config: dict[str, Any]) -> torch.dtype | None:
    """None keeps the stored precision. float16 is as fast as bfloat16, and rounds eight times less."""
    if device.type != "cuda":
        # Not every model bears the rounding, so a checkpoint says whether it does.
        return torch.bfloat16 if config.get("cpu_bfloat16") and has_native_bfloat16(device.type) else None
    if (config.get("text_config") or {}).get("model_type", "bert") in MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        return torch.float16
    # A large language model's inner values can pass float16's limit.
    return torch.bfloat16 if has_native_bfloat16("cuda") else None


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has a class for it. MPS and the CPU say it in words."""
    return isinstance(error, torch.OutOfMemoryError) or bool(
        re.search("out of memory|can't allocate memory", str(error))
    )
