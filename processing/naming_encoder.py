"""A pretrained image-text model, as an encoder of labels and of the regions of a window."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download, try_to_load_from_cache
from torch import Tensor
from torch.nn import functional
from tqdm.auto import tqdm
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

MODEL_FILES = ["*.json", "*.txt", "model*.safetensors"]
NEEDED_FILES = (
    "config.json",
    "model.safetensors",
    "preprocessor_config.json",
    "tokenizer_config.json",
    "tokenizer.json",
)
MODEL_TYPES = ("siglip", "clip")
TEXTS_AT_ONCE = 16


class ImageTextModel:
    """SigLIP (1 or 2, of a fixed size) or CLIP. Every vector that it gives has unit length."""

    def __init__(self, folder: str, device: torch.device, dtype: torch.dtype) -> None:
        self.network = AutoModel.from_pretrained(folder, dtype=dtype, use_safetensors=True, trust_remote_code=False)
        config = self.network.to(device).eval().config
        if config.model_type not in MODEL_TYPES:
            raise ValueError(f"{folder}: is a {config.model_type} model, and labels need {' or '.join(MODEL_TYPES)}")
        self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        settings = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        self.mean, self.std = (
            torch.tensor(values, device=device) for values in (settings.image_mean, settings.image_std)
        )
        self.side: int = config.vision_config.image_size
        self.grid: int = self.side // config.vision_config.patch_size
        self.is_siglip = config.model_type == "siglip"
        self.logit_scale = float(self.network.logit_scale.detach().exp())

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        length, vectors = self.network.config.text_config.max_position_embeddings, []
        for first in range(0, len(texts), TEXTS_AT_ONCE):
            # SigLIP was trained on texts padded to its full length, with no mask.
            padding = "max_length" if self.is_siglip else True
            part = list(texts[first : first + TEXTS_AT_ONCE])
            ids = self.tokenizer(part, padding=padding, truncation=True, max_length=length, return_tensors="pt")
            vectors.append(self.network.get_text_features(ids["input_ids"].to(self.network.device)).pooler_output)
        return functional.normalize(torch.cat(vectors).float(), dim=-1).cpu()

    def encode_regions(self, windows: np.ndarray, boxes: Sequence[np.ndarray]) -> Tensor:
        """One vector for each box, pooled from the tokens inside it, which have seen all of their window.

        `windows` is (B, side, side, 3), and each window's `boxes` are corners as fractions of it.
        """
        network, vision = self.network, self.network.vision_model
        pixels = (torch.from_numpy(windows).to(network.device) / 255 - self.mean) / self.std
        output = vision(pixels.permute(0, 3, 1, 2).to(network.dtype), output_hidden_states=not self.is_siglip)
        shares = [torch.from_numpy(_token_shares(own, self.grid)).to(network.device) for own in boxes]
        if self.is_siglip:
            vectors = list(map(self._pool_siglip, output.last_hidden_state, shares))
        else:
            vectors = list(map(self._pool_clip, output.hidden_states[-2], shares))
        return functional.normalize(torch.cat(vectors).float(), dim=-1).cpu()

    def _pool_siglip(self, tokens: Tensor, shares: Tensor) -> Tensor:
        """SigLIP's own pooling head, with one probe for each box."""
        head = self.network.vision_model.head
        probes, mask = head.probe.expand(1, len(shares), -1), shares.log().to(tokens.dtype)
        pooled = head.attention(probes, tokens[None], tokens[None], attn_mask=mask, need_weights=False)[0][0]
        return pooled + head.mlp(head.layernorm(pooled))

    def _pool_clip(self, tokens: Tensor, shares: Tensor) -> Tensor:
        """CLIP's last layer, with one class token for each box."""
        vision, count = self.network.vision_model, len(shares)
        sequence = torch.cat([tokens[:1].expand(count, -1), tokens[1:]])
        mask = torch.eye(len(sequence), device=tokens.device)
        mask[:count, count:] = shares
        hidden = vision.encoder.layers[-1](sequence[None], mask.log().to(tokens.dtype)[None, None])
        return self.network.visual_projection(vision.post_layernorm(hidden[0, :count]))


def _token_shares(boxes: np.ndarray, grid: int) -> np.ndarray:
    """(N, grid²): how much of each token lies in each box."""
    edges = np.arange(grid)
    low, high = (boxes[:, part, None] * grid for part in (slice(2), slice(2, 4)))  # N, 2, 1
    across, down = (np.minimum(high, edges + 1) - np.maximum(low, edges)).clip(0).transpose(1, 0, 2)  # N, grid
    return (down[:, :, None] * across[:, None]).reshape(len(boxes), -1).astype(np.float32)


def fetch(name: str, revision: str | None) -> str:
    """The model's folder. A download says its size first."""
    if Path(name).expanduser().is_dir():
        return str(Path(name).expanduser())
    download = partial(snapshot_download, name, revision=revision, allow_patterns=MODEL_FILES)
    try:
        if all(isinstance(try_to_load_from_cache(name, file, revision=revision), str) for file in NEEDED_FILES):
            return str(download(local_files_only=True))
        files = snapshot_download(name, revision=revision, allow_patterns=MODEL_FILES, dry_run=True)
        size = sum(file.file_size or 0 for file in files if file.will_download)
        print(f"downloading {name} ({size / 1e9:.1f} GB) for the untrained labels", file=sys.stderr)
        return str(download(tqdm_class=tqdm))  # the command hides the Hub's own bars
    except Exception as error:  # the HTTP client's errors share no base with OSError
        raise OSError(f"untrained labels need {name}, which is not cached and could not be downloaded") from error
