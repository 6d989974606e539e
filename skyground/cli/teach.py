"""`skyground teach`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from skyground.cli.options import Bands, Device, Stretch, band_numbers


def teach(
    images: Annotated[list[str], Argument(metavar="IMAGE...", help="The files or folders that the examples lie on.")],
    examples: Annotated[
        Path, Option(help="A vector file with a `label` field, or .json or .csv rows. A true `wrong` marks a negative.")
    ],
    out: Annotated[Path, Option(help="The taught model's folder. If it holds one already, that is taught more.")],
    model: Annotated[
        str | None, Option(help="The detector to start from. By default the one in --out, or else the bundled one.")
    ] = None,
    area: Annotated[
        str | None, Option(help="Learn only from here: a vector file, or west,south,east,north in degrees.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Training steps for each class. By default 200.")] = None,
    bands: Bands = None,
    stretch: Stretch = None,
    device: Device = None,
) -> None:
    """Teach the detector a class, or correct one, from a few example boxes."""
    from skyground.memory import keep_freed_memory
    from skyground.teaching import teacher
    from skyground.text import printable

    keep_freed_memory()
    taught = teacher.teach(
        images, examples, out, model, area=area, steps=steps, bands=band_numbers(bands), stretch=stretch, device=device
    )
    for line in str(taught).splitlines():
        print(printable(line))
