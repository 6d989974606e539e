"""Spare the model the tiles that an interrupted run has already shown it."""

import hashlib
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from safetensors.numpy import load, save

from .scene_detections import Detections
from .scene_scanning import Detect, Tile, TileResult


class TileStore(Protocol):
    """It answers for the model: what one model put, another must not get."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...


def remembering(detect: Detect, store: TileStore, question: str) -> Detect:
    """`question` is what the model is asked. A tile is known by its pixels, so a changed image is searched again."""

    def detect_new(tiles: list[Tile]) -> Iterator[TileResult]:
        keys = [_key(tile, question) for tile in tiles]
        stored = [store.get(key) for key in keys]
        new = [tile for tile, value in zip(tiles, stored, strict=True) if value is None]
        started = iter(detect(new) if new else ())

        def results() -> Iterator[TileResult]:
            for key, value in zip(keys, stored, strict=True):
                if value is None:
                    value = _packed(next(started))
                    store.put(key, value)
                yield _unpacked(value)

        return results()

    return detect_new


def _key(tile: Tile, question: str) -> str:
    digest = hashlib.sha256(ascii((question, tile.view.size, tile.window, tile.pixels.shape)).encode())
    digest.update(np.ascontiguousarray(tile.pixels).data)
    return digest.hexdigest()


def _packed(result: TileResult) -> bytes:
    fields = {**vars(result.found), "is_full": [result.is_full]}
    return save({name: np.ascontiguousarray(values) for name, values in fields.items()})


def _unpacked(value: bytes) -> TileResult:
    fields = load(value)
    is_full = bool(fields.pop("is_full")[0])
    return TileResult(Detections(**fields), is_full)
