"""`skyground app`"""

from typing import Annotated

from typer import Option

from skyground.cli.options import Device, OptionalModel
from skyground.extras import require_extra


def serve(
    detector: OptionalModel = None,
    grounder: OptionalModel = None,
    port: Annotated[int, Option(min=1, max=65535)] = 7860,
    device: Device = None,
) -> None:
    """Open a web page, on this computer only, for trying the models."""
    require_extra("app", "gradio")
    from skyground.app import build_app

    build_app(detector, grounder, device).launch(server_name="127.0.0.1", server_port=port, share=False)
