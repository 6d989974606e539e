"""A web page for trying the models. The model runs once for each search; the threshold only filters its boxes."""

import html
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import gradio as gr

from skyground.hub.loading import DETECTION, GROUNDING, pipeline
from skyground.scene.findings import Findings
from skyground.scene.search import detect, ground

MODES = {"Find all of these": DETECTION, "Find the one described": GROUNDING}
LOWEST_THRESHOLD = 0.1
HOUR = 3600
SELF_CONTAINED = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\xff\xd8\xff", b"\x89PNG", b"RIFF", b"\0\0\0\x0cjP")


def build_app(detector: str | None = None, grounder: str | None = None, device: Any = None) -> Any:
    """`build_app().launch()` is all that a Space's app.py needs."""

    @cache
    def finder(task: str) -> Any:
        return pipeline(task, detector if task == DETECTION else grounder, device)

    def search(path: str | None, mode: str, text: str) -> Findings:
        try:
            if path is None:
                raise ValueError("upload an image first")
            with Path(path).open("rb") as file:
                # Formats such as VRT name other files, which would let a visitor read this computer's.
                if not file.read(8).startswith(SELF_CONTAINED) or b"<VRTDataset" in file.read(1024):
                    raise ValueError("upload a TIFF, JPEG, JPEG 2000, PNG or WebP image")
            if MODES[mode] == DETECTION:
                return detect(path, text, finder(DETECTION), LOWEST_THRESHOLD)
            return ground(path, text, finder(GROUNDING))
        except (OSError, ValueError) as error:
            raise gr.Error(
                html.escape(str(error).replace(f"{Path(path or '-').parent}/", "")), print_exception=False
            ) from error

    def show(findings: Findings | None, threshold: float) -> tuple[Any, ...]:
        if findings is None:
            return None, None, None, ""
        [scene] = findings.scenes
        least = threshold if findings.key == "label" else 0
        rows = [{**row, "image": Path(scene.image).name} for row in scene.rows if row["score"] >= least]
        shown = replace(findings, scenes=[replace(scene, rows=rows)])
        endings = (".gpkg", ".geojson", ".csv") if scene.georeference else (".json", ".csv")
        with tempfile.TemporaryDirectory() as folder:
            [drawn] = shown.plot(Path(folder) / "overview.png")
            for ending in endings:
                shown.save(Path(folder) / f"found{ending}")
            paths = [drawn, *(Path(folder) / f"found{ending}" for ending in endings)]
            # Gradio's cache is the one place that it serves from, and it clears it every hour.
            cached = [gr.processing_utils.save_file_to_cache(path, files.GRADIO_CACHE) for path in paths]
        doubts = shown.doubts()
        table = [(label, count, doubts.get(label, "")) for label, count in shown.counts().items()]
        return cached[0], table, cached[1:], "\n".join(findings.notes)

    with gr.Blocks(title="skyground", analytics_enabled=False, delete_cache=(HOUR, HOUR)) as app:
        gr.Markdown("# skyground\nFind things in an aerial or satellite image.")
        found = gr.State()
        with gr.Row():
            with gr.Column(scale=1):
                upload = gr.File(label="Image or GeoTIFF", height=130)
                mode = gr.Radio(list(MODES), value=next(iter(MODES)), show_label=False)
                text = gr.Textbox(label="Labels or a sentence", placeholder="airplane, storage tank")
                button = gr.Button("Search", variant="primary")
                threshold = gr.Slider(
                    LOWEST_THRESHOLD, 1, finder(DETECTION).model.config.threshold, step=0.01, label="Threshold"
                )
                counts = gr.Dataframe(
                    headers=["Label", "Count", "Doubt"], datatype=["str", "number", "str"], interactive=False
                )
                files = gr.File(label="Download", file_count="multiple", interactive=False)
            with gr.Column(scale=2):
                picture = gr.Image(show_label=False, interactive=False)
                notices = gr.Textbox(label="Notices", interactive=False)
        outputs = [picture, counts, files, notices]
        gr.on([button.click, text.submit], search, [upload, mode, text], found).success(
            show, [found, threshold], outputs
        )
        threshold.change(show, [found, threshold], outputs, trigger_mode="always_last")
    return app
