"""The precision that a model runs in when its user names none."""

import torch


def fast_dtype(device: torch.device) -> torch.dtype | None:
    """None where the stored precision is as fast as any."""
    return torch.float16 if device.type == "cuda" else None
