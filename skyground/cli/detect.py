"""`skyground detect`"""

from typing import Annotated

from typer import Option

from skyground.cli.options import (
    Area,
    Bands,
    Device,
    Dtype,
    Format,
    Inputs,
    Mosaic,
    OptionalModel,
    Out,
    Plot,
    Resume,
    Stretch,
    band_numbers,
)


def detect(
    inputs: Inputs,
    labels: Annotated[list[str], Option(help='What to find, such as "ship, storage tank".')],
    model: OptionalModel = None,
    threshold: Annotated[
        float | None, Option(min=0, max=1, help="The least score. By default the model's own.")
    ] = None,
    area: Area = None,
    mosaic: Mosaic = None,
    out: Out = None,
    format: Format = None,
    plot: Plot = None,
    scale: Annotated[
        float | None, Option(help="Enlarge (2) or reduce (0.5) first. Automatic if georeferenced.")
    ] = None,
    bands: Bands = None,
    stretch: Stretch = None,
    device: Device = None,
    dtype: Dtype = None,
    resume: Resume = True,
) -> None:
    """Find every object with one of the labels."""
    from skyground.cli.results import Destinations, check_failures
    from skyground.scene import search

    images, destinations = search.list_inputs(inputs), Destinations(out, plot, format and format.value)
    destinations.check(images, area, mosaic)
    with destinations.journal(resume) as journal:
        findings = search.detect(
            images,
            ",".join(labels),
            model,
            threshold,
            scale=scale,
            area=area,
            mosaic=mosaic,
            bands=band_numbers(bands),
            stretch=stretch,
            device=device,
            dtype=dtype and dtype.value,
            resume=journal,
            require_georeference=destinations.needs_georeference,
        )
        destinations.deliver(findings)
    check_failures(findings)
