"""Initialising, freezing, loading and saving, for both families. Only this file joins the models to the runtime."""

from pathlib import Path
from typing import Any, Self

from torch import nn
from transformers import AutoModel, PreTrainedModel

from .common_layers import Attention, initialize
from .configuration_base import SkygroundConfig
from .runtime_fast_paths import FastPath, fast_paths_are_on
from .runtime_layers import speed_up
from .runtime_replay import replayed, replayer_of

TEXT_ENCODER_PREFIX = "text_encoder.network."
# The bundled checkpoints store no text encoder, so a change to its repository must not reach them.
PINNED_REVISIONS = {"sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"}
# transformers would fetch kernels from the Hub, and a layer that they patch cannot be replayed as a graph.
SAFE_LOADING = {"use_safetensors": True, "use_kernels": False}


class SkygroundModel(PreTrainedModel):
    main_input_name = "pixel_values"
    input_modalities = ("image", "text")
    supports_gradient_checkpointing = True
    _supports_sdpa = _supports_flash_attn = _supports_attention_backend = True
    pipeline_task: str
    pipeline_reference: str  # in processing/, whose files the processor saves
    fixed_shape_methods: tuple[str, ...] = ()  # whose shapes follow from their arguments' shapes: a GPU may replay them

    # For processing/, which cannot import them.
    fast_path = FastPath
    fast_paths_are_on = staticmethod(fast_paths_are_on)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in vars(cls).get("fixed_shape_methods", ()):
            setattr(cls, name, replayed(getattr(cls, name)))

    def __init__(self, config: SkygroundConfig) -> None:
        # Flash attention cannot take Swin's bias, and would make a text encoder wait for the GPU to drop its padding.
        for part in (config.backbone_config, config.text_config):
            if part is not None and part._attn_implementation not in (None, "eager"):
                part._attn_implementation = "sdpa"
        super().__init__(config)

    def post_init(self) -> None:
        super().post_init()
        for module in self.modules():
            if isinstance(module, Attention):
                module.config = self.config
        if self.config.external_text_encoder:
            self._keys_to_ignore_on_load_missing = {TEXT_ENCODER_PREFIX}
        speed_up(self)
        self.freeze()

    def _init_weights(self, module: nn.Module) -> None:
        initialize(module)

    def frozen_modules(self) -> list[nn.Module]:
        count = self.config.frozen_stages
        return self.image_encoder.backbone.first_stages(count) if count or self.config.frozen_stem else []

    def freeze(self) -> None:
        """Take the gradients from the parts that the config freezes. `requires_grad_()` gives them back."""
        for module in self.frozen_modules():
            module.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        """Parts that are still frozen keep their statistics and dropout as in evaluation."""
        super().train(mode)
        if mode:
            self.drop_graphs()
            for module in self.frozen_modules():
                _evaluate_frozen(module)
        return self

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """A model that leaves the GPU takes its graphs' memory with it."""
        self.drop_graphs()
        return super()._apply(*args, **kwargs)

    def drop_graphs(self) -> None:
        replayer_of(self).forget()

    def expect_passes(self, count: int) -> None:
        """Say how many passes the present job still needs. On a GPU, a job that is long enough is compiled."""
        replayer_of(self).expected_calls = count

    def load_text_encoder(self, name: str, **download: Any) -> None:
        """`name` is a folder, a Hub id, or `id@revision`."""
        network = self.text_encoder.network
        revision = PINNED_REVISIONS.get(name)
        if "@" in name and not Path(name).is_dir():
            name, _, revision = name.rpartition("@")
        pretrained = AutoModel.from_pretrained(name, revision=revision or "main", **SAFE_LOADING, **download)
        if getattr(network, "pooler", None) is None:
            pretrained.pooler = None
        network.load_state_dict(pretrained.state_dict())

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:
        """As in transformers. A text encoder that the checkpoint names but does not store is fetched too."""
        loaded = super().from_pretrained(*args, **{**SAFE_LOADING, **kwargs, "use_safetensors": True})
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model.freeze()  # loading replaces the parameters
        if name := model.config.external_text_encoder:
            download = {key: kwargs[key] for key in ("cache_dir", "local_files_only", "token") if key in kwargs}
            try:
                model.load_text_encoder(name, **download)
            except OSError as error:
                raise OSError(
                    f"this checkpoint needs the text encoder {name}, which is not cached and could not be downloaded"
                ) from error
            model.config.external_text_encoder = None
        return loaded

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        """As in transformers, with this model's code, so that the folder also loads where skyground is missing."""
        reference = f"{type(self).__module__.rpartition('.')[2]}.{type(self).__name__}"
        self.config.auto_map = dict.fromkeys(("AutoModel", self._auto_class), reference)
        self.config.custom_pipelines = {self.pipeline_task: {"impl": self.pipeline_reference, "pt": [self._auto_class]}}
        # The original format would store the nested Swin under names that this class does not have.
        super().save_pretrained(*args, **{"save_original_format": False, **kwargs})


def _evaluate_frozen(module: nn.Module) -> None:
    if not any(parameter.requires_grad for parameter in module.parameters()):
        module.eval()
        return
    for child in module.children():
        if list(child.parameters()):  # dropout goes with the layer around it
            _evaluate_frozen(child)
