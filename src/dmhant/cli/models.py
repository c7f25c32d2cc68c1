"""`dmhant models`."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from dmhant.cli.arguments import command

if TYPE_CHECKING:
    from dmhant.util.settings import Settings


def add_to(commands: Any) -> None:
    parser = command(commands, "models", models, "List the models, or one model's settings")
    parser.add_argument("name", nargs="?", help="show this model's default settings")


def models(arguments: Namespace) -> None:
    from dmhant.models.registry import MODELS
    from dmhant.training.config import load_config

    if not arguments.name:
        for name, spec in MODELS.items():
            print(f"{name:13} {spec.summary}" + (f" [{spec.inputs}]" if spec.inputs else ""))
        return
    config = load_config(model=arguments.name)
    spec = MODELS[config.model.name]
    print(f"# {spec.label}: {spec.summary}" + (f" ({spec.citation})" if spec.citation else ""))
    for section in ("model", "train"):
        _print_settings(section, getattr(config, section))


def _print_settings(section: str, settings: "Settings", indent: str = "") -> None:
    print(f"{indent}{section}:")
    for key, value in settings.model_dump(mode="json").items():
        if isinstance(value, dict):
            _print_settings(key, getattr(settings, key), f"{indent}  ")
            continue
        line = f"{indent}  {key}: {'null' if value is None else value}"
        about = type(settings).model_fields[key].description
        print(f"{line:28}  # {about}" if about else line)
