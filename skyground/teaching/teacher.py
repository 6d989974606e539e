"""`skyground.teach`: from images and a few marked examples to a model's folder."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch

from skyground.console import notice
from skyground.files import NEW_FOLDER, check_output, replacing
from skyground.hub.cards import licence_of, write_card
from skyground.hub.export import save_complete
from skyground.hub.loading import BUNDLED, DETECTION, Device, locate_model, pipeline
from skyground.modeling import RSDinoForObjectDetection
from skyground.processing import StretchLimits, Vocabulary, is_url, public_name
from skyground.scene.area_files import AreaLike, read_area
from skyground.scene.inputs import Inputs, list_inputs
from skyground.teaching.results import Teaching

STEPS = 200


def teach(
    inputs: Inputs,
    examples: str | os.PathLike[str],
    out: str | os.PathLike[str],
    model: str | Path | None = None,
    *,
    area: AreaLike | None = None,
    steps: int | None = None,
    bands: Sequence[int] | None = None,
    stretch: str | None = None,
    device: Device = None,
) -> Teaching:
    """Write to `out` a detector that also finds the classes in `examples`, and drops what is marked `wrong` there.

    `examples` is a vector file with a `label` field, or rows as `detect` writes them. They need not be exhaustive.
    Without a `model`, teaching goes on from the taught model in `out`, or else starts from the bundled detector.
    """
    # These need the training libraries, which a search should not wait for.
    from skyground.teaching.course import Course
    from skyground.teaching.examples import read_examples
    from skyground.teaching.store import RECORD, TAUGHT_MODEL, load_subjects, save_subjects
    from skyground.teaching.tuning import Method

    steps, paths, layer, folder = (
        STEPS if steps is None else steps,
        list_inputs(inputs),
        Path(examples),
        Path(out).expanduser(),
    )
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    if url := next(filter(is_url, paths), None):
        raise ValueError(f"{public_name(url)}: teaching reads only files; download it first")
    if stretch is not None:
        StretchLimits.parse(stretch)
    is_taught = (folder / RECORD).is_file()
    if is_taught and model is None:
        notice(f"{folder}: holds a taught model, which these examples add to")
    name = str(model or (folder if is_taught else BUNDLED[DETECTION]))
    start = Path(locate_model(name))
    if is_taught and start.resolve() != folder.resolve():
        raise FileExistsError(f"{folder}: holds a taught model; make it the model to add to it, or choose another name")
    kind = TAUGHT_MODEL if is_taught else NEW_FOLDER
    check_output(folder, kind=kind)
    region = None if area is None else read_area(area)

    finder = pipeline(DETECTION, name, device, torch.float32)
    detector, processor = finder.model, finder.processor
    if not isinstance(detector, RSDinoForObjectDetection):
        raise ValueError(f"{name}: only an RS-DINO or a Grounding DINO can be taught")
    images = read_examples([Path(path) for path in paths], layer, region, Vocabulary.of(detector.config))
    course = Course(detector, processor, load_subjects(start), region, {"bands": bands, "stretch": stretch})
    by_class, licence = course.enrol(images, layer), licence_of(name)
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(0)
        results = [course.teach(label, own, steps, Method()) for label, own in by_class.items()]
    with replacing(folder, kind) as scratch:
        save_complete(detector, processor, scratch)
        write_card(scratch, detector, name, ["a few marked examples"], licence)
        save_subjects(list(course.subjects.values()), scratch)
    return Teaching(folder, results)
