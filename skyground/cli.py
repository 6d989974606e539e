"""The `skyground` command. Results go to standard output; progress and notices to standard error."""

import gc
import json
import os
import signal
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import transformers
import typer
from typer import Argument, Option

from skyground.console import notice, printable
from skyground.extras import require_extra
from skyground.files import check_output, replacing
from skyground.hub.loading import BUNDLED, DETECTION, GROUNDING, pipeline
from skyground.scene import search
from skyground.scene.findings import Findings
from skyground.scene.writers import json_text, needs_georeference, writer_for
from skyground.sharing import is_main_process, own_device

app = typer.Typer(
    help="Find things in aerial and satellite imagery by naming or describing them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders or URLs.")]
Model = Annotated[str, Option(help="A bundled name, a folder or a Hub id.")]
Out = Annotated[Path | None, Option(help="A .json, .csv, .geojson or .gpkg file. Without it, JSON is printed.")]
Plot = Annotated[Path | None, Option(help="Also draw the boxes, to a .png or .jpg file.")]
Bands = Annotated[str | None, Option(help="The red, green and blue bands, such as 5,3,2, or one grey band.")]
Stretch = Annotated[str | None, Option(help="What becomes black and white: 0,2047 or 2%,98%.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1. By default the fastest.")]
Dataset = Annotated[
    str, Option(help="nwpu, dior, dota, dior-rsvg(-c), opt-rsvg, coco, voc, yolo, expressions or a Hub id.")
]
Root = Annotated[Path, Option(help="The dataset's folder.")]
Split = Annotated[str, Option(help="A split's name, `all`, or a file that lists its images.")]
Folder = Annotated[Path, Option(help="A new or empty folder.")]


class Protocol(StrEnum):
    TILED = "tiled"
    PAPER = "paper"


class Precision(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"


Dtype = Annotated[Precision | None, Option(help="By default half precision on a GPU, and the stored one elsewhere.")]


@app.command()
def demo(out: Annotated[Path, Option(help="Where to write.")] = Path("skyground-demo")) -> None:
    """Draw a synthetic scene and run both bundled models on it."""
    from skyground.demo import run_demo

    print(_counts_table(run_demo(out)))
    notice(f"wrote {out / 'detections.png'} and {out / 'grounding.png'}, each with its .json")


@app.command()
def detect(
    inputs: Inputs,
    labels: Annotated[list[str], Option(help='What to find, such as "ship, storage tank".')],
    model: Model = BUNDLED[DETECTION],
    threshold: Annotated[
        float | None, Option(min=0, max=1, help="The least score. By default the model's own.")
    ] = None,
    out: Out = None,
    plot: Plot = None,
    scale: Annotated[
        float | None, Option(help="Enlarge (2) or reduce (0.5) first. Automatic if georeferenced.")
    ] = None,
    bands: Bands = None,
    stretch: Stretch = None,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Find every object with one of the labels."""
    _check_outputs(inputs, out, plot)
    findings = search.detect(
        inputs,
        ",".join(labels),
        model,
        threshold,
        scale=scale,
        bands=_band_numbers(bands),
        stretch=stretch,
        device=device,
        dtype=dtype and dtype.value,
        require_georeference=needs_georeference(out),
    )
    _report(findings, out, plot)


@app.command()
def ground(
    inputs: Inputs,
    text: Annotated[list[str], Option(help='Such as "the ship on the left". Repeat the option for more.')],
    model: Model = BUNDLED[GROUNDING],
    top_k: Annotated[int, Option(min=1, help="How many boxes for each text.")] = 1,
    out: Out = None,
    plot: Plot = None,
    heat_maps: Annotated[bool, Option("--heat-maps", help="Add each pyramid level's heat maps to the plot.")] = False,
    bands: Bands = None,
    stretch: Stretch = None,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Find the one box that a sentence describes."""
    if heat_maps and plot is None:
        raise ValueError("--heat-maps needs --plot")
    _check_outputs(inputs, out, plot)
    findings = search.ground(
        inputs,
        text,
        model,
        top_k,
        heat_maps=heat_maps,
        bands=_band_numbers(bands),
        stretch=stretch,
        device=device,
        dtype=dtype and dtype.value,
        require_georeference=needs_georeference(out),
    )
    _report(findings, out, plot)


@app.command()
def train(
    config: Annotated[str, Argument(help="A YAML file, or the name of one in configs/.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...")] = None,
) -> None:
    """Train or fine-tune. Run the same command again to resume."""
    from skyground.training.loop import Trainer
    from skyground.training.recipe import load_recipe

    folder = Trainer(load_recipe(config, overrides or [])).run()
    if is_main_process():
        print(folder)


@app.command("eval")
def evaluate(
    model: Model,
    dataset: Dataset,
    root: Root = Path(),
    split: Split = "test",
    out: Annotated[Path | None, Option(help="Also write the scores to this .json file.")] = None,
    protocol: Annotated[Protocol, Option(help="paper: the whole image at 800 × 800, NMS 0.5.")] = Protocol.TILED,
    submission: Annotated[Path | None, Option(help="Write DOTA's Task 2 files to this folder.")] = None,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Score a model on a dataset."""
    from skyground.data.builder import load_labelled
    from skyground.evaluation import scoring

    if out is not None:
        check_output(out, [root, split, root / split])
    data, options = load_labelled(dataset, root, split), scoring.PAPER_PROTOCOL if protocol is Protocol.PAPER else {}
    finder = pipeline(None, model, device or own_device(), dtype and dtype.value)
    if data.has_texts:
        scores = scoring.score_expressions(finder, data, **options)
    else:
        predictions = scoring.predict_boxes(finder, data, **options)
        if submission is not None and is_main_process():
            scoring.write_dota_submission(predictions, data, submission)
        scores = scoring.score_boxes(predictions, data, finder.model.config, voc07=dataset == "dota")
    if is_main_process():
        print(text := json.dumps(scores, indent=2))
        if out is not None:
            with replacing(out) as scratch:
                scratch.write_text(text + "\n", encoding="utf-8")


@app.command()
def describe(
    dataset: Dataset,
    out: Annotated[Path, Option(help="The .jsonl file to write.")],
    root: Root = Path(),
    split: Split = "train",
    per_image: Annotated[int, Option(min=1, help="The most expressions for one image.")] = 4,
    seed: Annotated[int, Option(min=0)] = 0,
    held_out: Annotated[
        bool, Option("--held-out", help="The same facts in wordings that training never uses.")
    ] = False,
) -> None:
    """Write rule-generated referring expressions for a detection dataset."""
    from skyground.data import builder, expressions

    if out.suffix.lower() != ".jsonl":
        raise ValueError(f"{out}: the output's name must end in .jsonl")
    check_output(out)
    data = builder.load_labelled(dataset, root, split)
    data.check_images()
    described = expressions.describe(data, per_image, seed, held_out)
    expressions.write_expressions(described, out)
    notice(f"wrote {sum(map(len, described.rows['texts'])):,} rule-generated expressions to {out}")


@app.command()
def rewrite(
    root: Annotated[Path, Option(help="DIOR-RSVG's folder. The rewrites are added to it.")],
    model: Annotated[str, Option(help="A vision-language model's Hub id. The images are sent to it.")],
    base_url: Annotated[
        str | None, Option(help="Your own OpenAI-compatible server, in place of the Hub's providers.")
    ] = None,
    images: Annotated[int, Option(min=1, help="How many images to sample.")] = 5202,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Build a DIOR-RSVG-C: longer, model-written captions. Run it again to resume."""
    from skyground.data.rewriting import rewrite_captions

    kept, dropped = rewrite_captions(root, model, base_url, images, seed)
    notice(f"added {kept:,} model-written captions and dropped {dropped:,}")


@app.command()
def convert(
    source: Annotated[str, Argument(help="A Grounding DINO or MM-Grounding-DINO folder or Hub id.")], out: Folder
) -> None:
    """Turn Grounding DINO into an RS-DINO that computes the same function."""
    from skyground.hub import export

    export.export(source, out)


@app.command("export")
def export_model(
    model: Model,
    out: Folder,
    onnx: Annotated[bool, Option("--onnx", help="Also write model.onnx, with the prompt as an input.")] = False,
    external_text_encoder: Annotated[
        str | None,
        Option(help="Store float16 weights without code, and name this Hub id in place of the text encoder."),
    ] = None,
) -> None:
    """Write a complete Hub folder, which works offline and without skyground."""
    from skyground.hub import export

    export.export(model, out, external_text_encoder, onnx)


@app.command()
def push(
    repo_id: str,
    model: Model,
    public: Annotated[bool, Option("--public", help="Repositories are private without this.")] = False,
) -> None:
    """Upload weights, code, processor and card to the Hub in one commit."""
    from skyground.hub import export

    print(export.push(model, repo_id, public))


@app.command("app")
def serve(
    detector: Model = BUNDLED[DETECTION],
    grounder: Model = BUNDLED[GROUNDING],
    port: Annotated[int, Option(min=1, max=65535)] = 7860,
    device: Device = None,
) -> None:
    """Open a web page, on this computer only, for trying the models."""
    require_extra("app", "gradio")
    from skyground.app import build_app

    build_app(detector, grounder, device).launch(server_name="127.0.0.1", server_port=port, share=False)


def _band_numbers(bands: str | None) -> list[int] | None:
    parts = (bands or "").replace(",", " ").split()
    if bands is not None and not (parts and all(part.isdecimal() for part in parts)):
        raise ValueError(f"--bands takes numbers such as 5,3,2, not {bands!r}")
    return [int(part) for part in parts] or None


def _check_outputs(inputs: list[str], out: Path | None, plot: Path | None) -> None:
    images = search.list_inputs(inputs)
    if out is not None:
        writer_for(out)
        check_output(out, images)
    if plot is not None:
        from skyground.scene.pictures import check_picture_name

        check_picture_name(plot)
        check_output(plot, images)


def _counts_table(findings: Findings) -> str:
    rows = [(f"{count:,}", printable(label)) for label, count in findings.counts().items()]
    return "\n".join(f"{count:>9}  {label}" for count, label in [("count", findings.key), *rows])


def _report(findings: Findings, out: Path | None, plot: Path | None) -> None:
    if not is_main_process():
        return
    if out is None:
        sys.stdout.write(json_text(findings.rows))
    else:
        findings.save(out)
    print(_counts_table(findings), file=sys.stderr if out is None else sys.stdout)
    if plot is not None:
        findings.plot(plot)
    if findings.failures:
        raise OSError(
            f"{len(findings.failures):,} of the inputs failed; the results hold the other {len(findings.scenes):,}"
        )


def main(arguments: Sequence[str] | None = None) -> None:
    """A user's mistake gets one line and no traceback, unless SKYGROUND_DEBUG is set."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that scratch files are removed
    gc.freeze()  # what is imported lasts, and searching it for garbage costs a second
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    try:
        app(arguments, prog_name="skyground")
    except (OSError, ValueError, FloatingPointError, ModuleNotFoundError) as error:
        if os.environ.get("SKYGROUND_DEBUG"):
            raise
        notice("error: " + " ".join(str(error).splitlines()))
        sys.exit(1)
