"""A web page for trying the models. The model runs once for each search; the threshold only filters its boxes."""

import html
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import gradio as gr

from skyground.app_examples import write_examples
from skyground.hub.loading import DETECTION, GROUNDING, pipeline
from skyground.report.page import report_html
from skyground.scene.findings import Findings
from skyground.scene.job import OnProgress
from skyground.scene.search import detect, ground

FIND_ALL, FIND_ONE = "Find all of these", "Find the one described"
LOWEST_THRESHOLD = 0.1
HOUR = 3600
MOST_TILES, MOST_CLASSES = 800, 60
SELF_CONTAINED = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\xff\xd8\xff", b"\x89PNG", b"RIFF", b"\0\0\0\x0cjP")
EMPTY = "<p style='height: 80vh; padding: 3em 1em; text-align: center; opacity: 0.7'>The results appear here.</p>"
PROBLEM = "<p role='alert' style='padding: 3em 1em; text-align: center; color: var(--error-text-color)'>{}</p>"
# The viewer is the report, in a frame that can reach neither this page nor the network.
FRAME = (
    '<iframe id="viewer" title="Results" sandbox="allow-scripts allow-downloads" '
    'style="width: 100%; height: 900px; border: 0" srcdoc="{}"></iframe>'
)
FIT_FRAME = """() => addEventListener("message", ({source, data}) => {
    const frame = document.getElementById("viewer");
    if (frame && source === frame.contentWindow) frame.style.height = `${Number(data.viewerHeight)}px`;
    if (frame && window.threshold !== frame.threshold) {
        frame.contentWindow.postMessage({threshold: (frame.threshold = window.threshold)}, "*");
    }
})"""
SHOW_RESULTS = """() => {  // on a phone they lie below the controls
    const results = document.getElementById("results");
    if (results.getBoundingClientRect().top > innerHeight / 2) results.scrollIntoView();
}"""
SEND_THRESHOLD = """(threshold) => {
    window.threshold = threshold;
    document.getElementById("viewer")?.contentWindow.postMessage({threshold}, "*");
}"""


@dataclass
class Visit:
    """One visitor's state. Each change of the question starts a new turn, and an earlier turn's answer is dropped."""

    turn: int = 0
    findings: Findings | None = None


class Superseded(Exception):
    pass


def build_app(detector: str | None = None, grounder: str | None = None, device: Any = None) -> Any:
    """`build_app().launch()` is all that a Space's app.py needs."""

    @cache
    def finder(task: str) -> Any:
        if task == DETECTION:
            return pipeline(task, detector, device)
        return pipeline(task, grounder or finder(DETECTION), device)

    def find(path: str | None, mode: str, text: str, on_progress: OnProgress) -> Findings:
        _check_upload(path)
        options: dict[str, Any] = {"resume": False, "on_progress": on_progress}
        if mode == FIND_ALL:
            return _by_file_name(detect(str(path), text, finder(DETECTION), LOWEST_THRESHOLD, **options))
        return _by_file_name(ground(str(path), text, finder(GROUNDING), **options))

    def clear(visit: Visit) -> tuple[Any, ...]:
        visit.turn, visit.findings = visit.turn + 1, None
        return EMPTY, gr.File(None, visible=False), visit.turn

    progress = gr.Progress()  # as a parameter's default, it asks Gradio for a progress bar

    def search(
        visit: Visit, turn: int, path: str | None, mode: str, text: str, least: float, bar: Any = progress
    ) -> Any:
        def on_progress(done: int, known: int) -> None:
            if visit.turn != turn:
                raise Superseded
            bar((done, known), "Searching", unit="tiles")

        try:
            bar(0, "Searching")
            findings = find(path, mode, text, on_progress)
            bar(1, "Drawing")
            page = report_html(findings, MOST_TILES, least if mode == FIND_ALL else 0)
        except (OSError, ValueError, FloatingPointError) as error:
            message = html.escape(str(error).replace(f"{Path(path or '-').parent}/", ""))
            return PROBLEM.format(message) if visit.turn == turn else gr.skip()
        if visit.turn != turn:
            return gr.skip()
        visit.findings = findings
        return FRAME.format(html.escape(page))

    def offer_files(visit: Visit, least: float) -> Any:
        if (findings := visit.findings) is None:
            return gr.skip()
        with tempfile.TemporaryDirectory() as folder:
            # Gradio's cache is the one place that it serves from, and it clears it every hour.
            paths = _write_files(findings, least, Path(folder))
            cached = [gr.processing_utils.save_file_to_cache(path, files.GRADIO_CACHE) for path in paths]
        return gr.File(cached, visible=True) if visit.findings is findings else gr.skip()

    def choose_example(chosen: gr.SelectData) -> tuple[Any, ...]:
        example = examples[chosen.index]
        return (
            str(example.path),
            FIND_ONE if example.is_sentence else FIND_ALL,
            example.text,
            gr.Gallery(selected_index=None),
        )

    config, example_folder = finder(DETECTION).model.config, tempfile.TemporaryDirectory(prefix="skyground-")
    examples = write_examples(Path(example_folder.name))
    with gr.Blocks(title="skyground", analytics_enabled=False, delete_cache=(HOUR, HOUR), fill_width=True) as app:
        gr.Markdown("# skyground\nFind things in an aerial or satellite image. Click an example, or upload your own.")
        visit = gr.State(Visit())
        turn = gr.Number(0, visible=False)  # the browser's, so that a search which waits in the queue keeps its own
        with gr.Row():
            with gr.Column(scale=1, min_width=340):
                previews = [(str(example.preview), example.title) for example in examples]
                gallery = gr.Gallery(
                    previews,
                    show_label=False,
                    columns=3,
                    height=130,
                    object_fit="cover",
                    allow_preview=False,
                    buttons=[],
                )
                upload = gr.File(label="Image or GeoTIFF", height=130)
                mode = gr.Radio([FIND_ALL, FIND_ONE], value=FIND_ALL, show_label=False)
                text = gr.Textbox(label="Labels or a sentence", placeholder="airplane, storage tank")
                _list_classes(list(config.trained_labels or ()), text, mode)
                button = gr.Button("Search", variant="primary")
                threshold = gr.Slider(
                    LOWEST_THRESHOLD,
                    1,
                    config.threshold,
                    step=0.01,
                    label="Threshold",
                    info="Lower finds more, with more mistakes.",
                )
                files = gr.File(
                    label="Download what the model found", file_count="multiple", interactive=False, visible=False
                )
            with gr.Column(scale=4, min_width=300):
                viewer = gr.HTML(EMPTY, padding=False, elem_id="results")

        quiet = {"show_progress": "hidden"}
        clearing = (clear, [visit], [viewer, files, turn])
        gr.on([upload.upload, upload.clear, upload.delete, mode.input], *clearing, queue=False, **quiet)
        for cleared in (
            gr.on([button.click, text.submit], *clearing, queue=False, **quiet),
            gallery.select(choose_example, None, [upload, mode, text, gallery], **quiet).then(*clearing, **quiet),
        ):
            cleared.then(None, js=SHOW_RESULTS)
            question = [visit, turn, upload, mode, text, threshold]
            searched = cleared.then(
                search,
                question,
                viewer,
                show_progress_on=viewer,
                concurrency_id="model",
                trigger_mode="multiple",
            )
            searched.then(offer_files, [visit, threshold], files, **quiet)
        threshold.change(offer_files, [visit, threshold], files, trigger_mode="always_last", **quiet)
        threshold.change(None, threshold, js=SEND_THRESHOLD)
        app.load(None, js=FIT_FRAME)
    app.example_folder = example_folder  # which goes with the app
    return app


def _list_classes(classes: list[str], text: Any, mode: Any) -> None:
    def add(place: int, typed: str | None, chosen_mode: str) -> str:
        separator = ", " if chosen_mode == FIND_ALL else " "
        return separator.join(filter(None, [(typed or "").strip(" ,"), classes[place]]))

    if classes:
        label, samples = "Trained classes: click to add", [[name] for name in classes]
        chips = gr.Dataset(
            label=label, components=["textbox"], samples=samples, type="index", samples_per_page=MOST_CLASSES
        )
        chips.click(add, [chips, text, mode], text, queue=False, show_progress="hidden")


def _check_upload(path: str | None) -> None:
    if path is None:
        raise ValueError("upload an image first, or click an example")
    with Path(path).open("rb") as file:
        # Formats such as VRT name other files, which would let a visitor read this computer's.
        if not file.read(8).startswith(SELF_CONTAINED) or b"<VRTDataset" in file.read(1024):
            raise ValueError("upload a TIFF, JPEG, JPEG 2000, PNG or WebP image")


def _by_file_name(findings: Findings) -> Findings:
    """The visitor knows the file by its name, and has no business with its place on this computer."""
    [scene] = findings.scenes
    name = Path(scene.image).name
    renamed = replace(scene, image=name, rows=[{**row, "image": name} for row in scene.rows])
    settings = {setting: value for setting, value in findings.settings.items() if setting != "threshold"}
    return replace(findings, scenes=[renamed], locations={name: scene.image}, settings=settings)


def _write_files(findings: Findings, least: float, folder: Path) -> list[Path]:
    [scene] = findings.scenes
    rows = [row for row in scene.rows if row["score"] >= least or findings.key != "label"]
    endings = (".gpkg", ".geojson", ".csv") if scene.georeference else (".json", ".csv")
    paths = [folder / f"found{ending}" for ending in endings]
    for path in paths:
        replace(findings, scenes=[replace(scene, rows=rows)]).save(path)
    return paths
