"""`skyground ground`"""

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


def ground(
    inputs: Inputs,
    text: Annotated[list[str], Option(help='Such as "the ship on the left". Repeat the option for more.')],
    model: OptionalModel = None,
    top_k: Annotated[int | None, Option(min=1, help="The best so many for each text, fitting or not.")] = None,
    area: Area = None,
    mosaic: Mosaic = None,
    out: Out = None,
    format: Format = None,
    plot: Plot = None,
    heat_maps: Annotated[bool, Option("--heat-maps", help="Use the paper's model, and plot its heat maps.")] = False,
    bands: Bands = None,
    stretch: Stretch = None,
    device: Device = None,
    dtype: Dtype = None,
    resume: Resume = True,
) -> None:
    """Find the object that a sentence describes, or for a plural all that fit."""
    from skyground.cli.results import Destinations, check_failures
    from skyground.scene import search

    if heat_maps and plot is None:
        raise ValueError("--heat-maps needs --plot")
    images, destinations = search.list_inputs(inputs), Destinations(out, plot, format and format.value)
    destinations.check(images, area, mosaic)
    with destinations.journal(resume) as journal:
        findings = search.ground(
            images,
            text,
            model,
            top_k,
            heat_maps=heat_maps,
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
