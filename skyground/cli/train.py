"""`skyground train`"""

from typing import Annotated

from typer import Argument


def train(
    config: Annotated[str, Argument(help="A YAML file, or the name of one in configs/.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...")] = None,
) -> None:
    """Train or fine-tune. Run the same command again to resume."""
    from skyground.sharing import is_main_process
    from skyground.training.loop import Trainer
    from skyground.training.recipe import load_recipe

    folder = Trainer(load_recipe(config, overrides or [])).run()
    if is_main_process():
        print(folder)
