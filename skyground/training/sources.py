"""A recipe's datasets, with its renaming and its choice of images and classes applied."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skyground.data.builder import BOX_COLUMNS, LabelledSet, load_labelled
from skyground.data.vocabulary import natural_name
from skyground.training.ranker.written import DIOR_BOXES, load_dior_boxes
from skyground.training.recipe import Recipe, Source

MISSPELT = 0.8  # the likeness to a class that a dataset has, above which a name that it lacks is taken for a typo


def load_source(source: Source, recipe: Recipe, is_validation: bool = False) -> LabelledSet:
    """A small validation split may lack a class that `rename` names, so only training splits are held to them."""
    root = Path(recipe.data_root).expanduser() / Path(source.root).expanduser()
    if source.dataset == DIOR_BOXES and recipe.architecture == "box-ranker":
        return load_dior_boxes(root, source.split)
    loaded = load_labelled(source.dataset, root, source.split, quiet=True)
    renamed = {natural_name(old): natural_name(new) for old, new in source.rename.items()}
    own = [renamed.get(name, name) for name in loaded.classes]
    classes = list(dict.fromkeys([*map(natural_name, source.classes or own), *source.partly_labelled]))
    _refuse_strangers(root, "rename", () if is_validation else renamed, loaded.classes)
    _refuse_strangers(root, "labelled_from", source.labelled_from, classes)
    _refuse_typos(root, classes, own)
    left_out = [natural_name(name) for name in recipe.leave_out]
    classes = [name for name in classes if name not in left_out]

    def relabel(row: dict[str, Any]) -> dict[str, Any]:
        row = {**row, "labels": [renamed.get(label, label) for label in row["labels"]]}
        kept = [index for index, label in enumerate(row["labels"]) if label in classes]
        if "wrong_labels" in row:
            row["wrong_labels"] = [renamed.get(label, label) for label in row["wrong_labels"]]
        per_box = [name for name in (*BOX_COLUMNS, "texts", "kinds") if name in row]
        return row | {name: [row[name][index] for index in kept] for name in per_box}

    rows = loaded.rows.select(_choose_images(loaded, source, root, recipe.seed))
    chosen = replace(
        loaded, rows=rows.map(relabel, features=rows.features) if renamed or classes != own else rows, classes=classes
    )
    if not any(chosen.rows["labels"]):
        if any(rows["labels"]) and not left_out:
            raise ValueError(f"{root}: none of its boxes is of the `classes`; it has {', '.join(own)}")
        if not source.classes:
            raise ValueError(f"{root}: has no boxes; to train on it as background, name its absent `classes`")
    chosen.check_images()
    return chosen


def _choose_images(data: LabelledSet, source: Source, root: Path, seed: int) -> np.ndarray:
    stems = [Path(path).stem for path in data.rows["image"]]
    excluded = {Path(name).stem for name in source.exclude}
    if unknown := excluded - set(stems):
        raise ValueError(f"{root}: has no image {min(unknown)!r} to exclude")
    is_wanted = np.array([stem not in excluded for stem in stems])
    if source.images != "all":
        is_wanted &= np.array([bool(labels) for labels in data.rows["labels"]]) == (source.images == "labelled")
    if not is_wanted.any():
        raise ValueError(f"{root}: every image is excluded")
    # One order for every fraction, so that a quarter lies within the half.
    indices = np.random.default_rng(seed).permutation(np.flatnonzero(is_wanted))
    return np.sort(indices[: max(round(source.fraction * len(indices)), 1)])


def _refuse_strangers(root: Path, key: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{root}: `{key}` names {name!r}, and its classes are {', '.join(known) or 'none'}")


def _refuse_typos(root: Path, classes: Sequence[str], own: Sequence[str]) -> None:
    """`classes` may name what a dataset lacks, but not a near miss of a class that would then be left out."""
    left_out = [name for name in own if name not in classes]
    for name in classes:
        if name not in own and (close := difflib.get_close_matches(name, left_out, 1, MISSPELT)):
            raise ValueError(f"{root}: `classes` names {name!r}, which it lacks; did you mean {close[0]!r}?")
