"""Training recipes: YAML files that build on each other, with `key=value` overrides."""

import difflib
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from skyground.data.label_files import read_text
from skyground.data.vocabulary import natural_name
from skyground.modeling import BoxRankerConfig, FRGroundingConfig, RSDinoConfig

Share = Annotated[float, Field(ge=0, le=1)]
CONFIGS: dict[str, Any] = {"rs-dino": RSDinoConfig, "box-ranker": BoxRankerConfig}
WHOLE_CROP_SETTINGS = {"crop_size", "mosaic", "shapes", "rewording", "absent_labels", "expressions"}
# The Hub refuses a card with a licence that it does not list. Any other is `other`.
HUB_LICENCES = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear
    bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0
    cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0
    cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0 creativeml-openrail-m ecl-2.0 epl-1.0 epl-2.0 etalab-2.0
    eupl-1.1 eupl-1.2 gfdl gpl gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1 lgpl-3.0 mit mpl-2.0 ms-pl ncsa odbl odc-by openrail
    openrail++ osl-3.0 pddl postgresql unlicense wtfpl zlib other unknown
""".split()  # noqa: SIM905


def _refuse_unknown(keys: Iterable[Any], known: Iterable[str], noun: str = "key") -> None:
    known = list(known)
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"the {noun}s are {', '.join(known)}"
            raise ValueError(f"unknown {noun} {key!r}; {advice}")


class Section(BaseModel, coerce_numbers_to_str=True, allow_inf_nan=False):
    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            _refuse_unknown(values, cls.model_fields)
        return values


class Start(Section):
    """A checkpoint, with pretrained encoders for whatever it lacks."""

    checkpoint: str | None = None
    backbone: str = "microsoft/swin-tiny-patch4-window7-224"
    text_encoder: str = "google-bert/bert-base-uncased"


class Augmentation(Section):
    crop_size: Annotated[int, Field(ge=64, multiple_of=32)] = 800
    whole_images: bool = False
    coverage: Annotated[float, Field(gt=0, le=1)] = 1.0
    scales: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.5, 1.0, 1.5)
    min_object_size: NonNegativeFloat = 8.0
    mosaic: Share = 0.0
    background: Share = 0.2
    turns: bool = True
    rotation: Share = 0.0
    stretch: Annotated[float, Field(ge=1)] = 1.0
    colour: Share = 0.8
    grey: Share = 0.1
    swap_channels: Share = 0.0
    blur: Share = 0.1
    coarsen: Share = 0.0
    gamma: Share = 0.0
    compression: Share = 0.0
    shapes: Share = 0.0
    rewording: Share = 0.5
    absent_labels: NonNegativeInt = 6
    expressions: PositiveInt = 4
    absent_expressions: Share = 0.1

    def changed_by(self, changes: dict[str, Any]) -> "Augmentation":
        return Augmentation(**{**dict(self), **changes})


class FillIn(Section):
    """How the teacher labels one class of a source."""

    threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    scales: Annotated[list[PositiveFloat], Field(min_length=1)] = [1.0]
    points: bool = False


class Source(Section):
    dataset: str
    root: str = "."
    split: str = "train"
    validation_split: str | None = None
    weight: PositiveFloat = 1.0
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    tile_size: PositiveInt | None = None
    images: Literal["all", "labelled", "empty"] = "all"
    exclude: list[str] = []
    rename: dict[str, str] = {}
    classes: list[str] | None = None
    partly_labelled: list[str] = []
    labelled_from: dict[str, PositiveFloat] = {}
    fill_in: dict[str, FillIn] = {}
    augmentation: dict[str, Any] = {}

    @field_validator("partly_labelled")
    @classmethod
    def _name_naturally(cls, names: list[str]) -> list[str]:
        return [natural_name(name) for name in names]

    @field_validator("labelled_from", "fill_in")
    @classmethod
    def _key_naturally(cls, by_class: dict[str, Any]) -> dict[str, Any]:
        return {natural_name(name): value for name, value in by_class.items()}

    @field_validator("augmentation")
    @classmethod
    def _check_changes(cls, changes: dict[str, Any]) -> dict[str, Any]:
        if shared := changes.keys() & WHOLE_CROP_SETTINGS:
            raise ValueError(f"{min(shared)} is the same for all sources")
        Augmentation().changed_by(changes)
        return changes


class OneCycle(Section):
    """Rates are fractions of the peak. The cycle takes `length` of the run, and `final_rate` holds after it."""

    lowest_rate: Share = 0.01
    length: Annotated[float, Field(gt=0, le=1)] = 1.0
    final_rate: Share = 0.01


class Optimization(Section):
    steps: PositiveInt = 10_000
    epochs: PositiveFloat | None = None
    minutes: PositiveFloat | None = None
    batch_size: PositiveInt = 8
    accumulation: PositiveInt = 1
    learning_rate: PositiveFloat = 1e-4
    backbone_learning_rate: NonNegativeFloat = 1e-5
    head_learning_rate: NonNegativeFloat | None = None
    text_learning_rate: NonNegativeFloat = 1e-5
    weight_decay: NonNegativeFloat = 1e-4
    warmup_steps: NonNegativeInt = 100
    decay_from: Annotated[float, Field(ge=0, lt=1)] = 0.4
    drops: list[Share] | None = None
    one_cycle: OneCycle | None = None
    beta2: Annotated[float, Field(gt=0, lt=1)] = 0.999
    gradient_checkpointing: bool = False
    clip_norm: PositiveFloat = 1.0
    average_decay: Annotated[float, Field(ge=0, lt=1)] = 0.998
    mixed_precision: Literal["auto", "no", "bf16", "fp16"] = "auto"

    @field_validator("mixed_precision", mode="before")
    @classmethod
    def _undo_yaml_boolean(cls, value: Any) -> Any:
        return "no" if value is False else value


class Recipe(Section):
    architecture: Literal["rs-dino", "fr-detector", "fr-grounding", "box-ranker"] = "rs-dino"
    output_dir: str
    data_root: str = "."
    seed: NonNegativeInt = 0
    start: Start = Start()
    keep_classes: bool = False
    model: dict[str, Any] = {}
    sources: Annotated[dict[str, Source], Field(min_length=1)]
    weigh_by_size: bool = False
    exclusive_classes: bool = False
    any_object: bool = False
    teacher: str | None = None
    leave_out: list[str] = []
    validation: Source | None = None
    augmentation: Augmentation = Augmentation()
    optimization: Optimization = Optimization()
    workers: NonNegativeInt | None = None
    cache_megabytes: NonNegativeInt = 2048
    log_every: PositiveInt = 20
    save_every: PositiveInt = 500
    validate_every: PositiveInt | None = None
    trackers: list[str] = []
    license: str | None = None
    push_to: str | None = None

    def validation_sources(self) -> dict[str, Source]:
        own = {"validation": self.validation} if self.validation else {}
        return own | {
            name: source.model_copy(
                update={"split": source.validation_split, "fraction": 1.0, "exclude": [], "fill_in": {}}
            )
            for name, source in self.sources.items()
            if source.validation_split
        }

    @model_validator(mode="after")
    def _check_teacher(self) -> "Recipe":
        if self.teacher is None and any(source.fill_in for source in self.sources.values()):
            raise ValueError("`fill_in` needs a `teacher`: the detector that does the labelling")
        return self

    @field_validator("license")
    @classmethod
    def _as_hub_licence(cls, licence: str | None) -> str | None:
        if licence is None:
            return None
        spelt = "-".join(licence.lower().split())
        _refuse_unknown([spelt], HUB_LICENCES, "licence")
        return spelt

    @field_validator("sources", mode="before")
    @classmethod
    def _drop_removed(cls, sources: Any) -> Any:
        return {name: source for name, source in sources.items() if source} if isinstance(sources, dict) else sources

    @field_validator("model")
    @classmethod
    def _check_model(cls, values: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        fields = CONFIGS.get(info.data.get("architecture", ""), FRGroundingConfig).settings()
        _refuse_unknown(values, fields)
        checked = {}
        for key, value in values.items():
            try:
                checked[key] = TypeAdapter(fields[key]).validate_python(value)
            except ValidationError as error:
                raise ValueError(f"{key}: {error.errors()[0]['msg']}") from None
        return checked


class _StrictLoader(yaml.SafeLoader):
    """PyYAML silently keeps the last of two equal keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_recipe(config: str | Path, overrides: Sequence[str] = ()) -> Recipe:
    """`config` is a file, or the name of one in configs/."""
    values = _read_with_bases(_locate(str(config), Path()), ())
    for override in overrides:
        keys, equals, text = override.partition("=")
        if not equals:
            raise ValueError(f"the override {override!r} is not of the form key=value")
        change = _parse_yaml(text, f"the override {override!r}")
        for key in reversed(keys.strip().split(".")):
            change = {key: change}
        values = _merge(values, change)
    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f"{key}: " for key in [".".join(map(str, problem["loc"]))] if key)
        raise ValueError(f"{config}: {place}{problem['msg'].removeprefix('Value error, ')}") from None


def _locate(name: str, folder: Path) -> Path:
    bundled = Path(str(files("skyground.configs")))
    for path in (folder / name, bundled / name.removeprefix("configs/"), bundled / f"{name}.yaml"):
        if path.is_file():
            return path.resolve()
    raise FileNotFoundError(f"{folder / name}: no such config")


def _read_with_bases(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path in children:
        raise ValueError(f"{path}: is its own base")
    values = _parse_yaml(read_text(path), path)
    if not isinstance(values, dict):
        raise ValueError(f"{path}: expected lines of the form `key: value`")
    base = values.pop("base", None)
    return _merge(_read_with_bases(_locate(str(base), path.parent), (*children, path)), values) if base else values


def _parse_yaml(text: str, place: str | Path) -> Any:
    try:
        return yaml.load(text, _StrictLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(
            f"{place}{f', line {mark.line + 1}' if mark else ''}: {getattr(error, 'problem', error)}"
        ) from None


def _merge(base: Any, change: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    return {**base, **{key: _merge(base.get(key), value) for key, value in change.items()}}
