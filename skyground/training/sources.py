"""A recipe's datasets, with its renaming and its choice of images and classes applied."""

from pathlib import Path
from typing import Any

import numpy as np

from skyground.data.builder import LabelledSet, load_labelled
from skyground.data.vocabulary import natural_name
from skyground.training.recipe import Recipe, Source


def load_source(source: Source, recipe: Recipe) -> LabelledSet:
    root = Path(recipe.data_root).expanduser() / Path(source.root).expanduser()
    loaded = load_labelled(source.dataset, root, source.split)
    stems = [Path(path).stem for path in loaded.rows["image"]]
    excluded = {Path(name).stem for name in source.exclude}
    if unknown := excluded - set(stems):
        raise ValueError(f"{root}: has no image {min(unknown)!r} to exclude")
    indices = np.flatnonzero([stem not in excluded for stem in stems])
    # One order for every fraction, so that a quarter lies within the half.
    indices = np.random.default_rng(recipe.seed).permutation(indices)[: max(round(source.fraction * len(indices)), 1)]
    if not len(indices):
        raise ValueError(f"{root}: every image is excluded")

    renamed = {natural_name(old): natural_name(new) for old, new in source.rename.items()}
    classes = [natural_name(name) for name in source.classes or (renamed.get(name, name) for name in loaded.classes)]

    def relabel(row: dict[str, Any]) -> dict[str, Any]:
        row = {**row, "labels": [renamed.get(label, label) for label in row["labels"]]}
        kept = [index for index, label in enumerate(row["labels"]) if label in classes]
        return {field: [values[index] for index in kept] for field, values in row.items() if isinstance(values, list)}

    rows = loaded.rows.select(np.sort(indices))
    chosen = LabelledSet(rows.map(relabel) if renamed or source.classes else rows, list(dict.fromkeys(classes)))
    if not any(chosen.rows["labels"]) and not source.classes:
        raise ValueError(f"{root}: has no boxes; to train on it as background, name its absent `classes`")
    chosen.check_images()
    return chosen
