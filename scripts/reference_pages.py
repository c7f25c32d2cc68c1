"""The generated pages of the manual: the commands and the Python API, and every setting."""

import argparse
import inspect
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

import dmhant
from dmhant.cli import COMMANDS
from dmhant.data.settings import DataSettings
from dmhant.experiments.study import as_typed
from dmhant.models.registry import MODELS
from dmhant.models.spec import ModelSettings
from dmhant.training.settings import Config, TrainSettings
from dmhant.util.settings import Settings

GENERATED = "`python scripts/update_docs.py` writes this page from the code."
MODULES = ("models", "nn", "ops", "evaluation", "testing")
# Settings that mean the same in every model, and so have no description of their own
USUAL_MEANINGS = {
    "seed": "Seeds the first weights and the training",
    "width": "The length of a user's vector",
    "hidden": "Widths of the hidden layers",
    "heads": "Attention heads",
    "head_width": "The width of each head",
    "blocks": "Self-attention blocks",
    "dropout": "The dropout rate",
    "gcn_layers": "Layers of the GCN",
    "hant_layers": "Layers of HANT in each slice",
    "batch_size": "Cascades per step",
    "walk_length": "Users in a walk",
}


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([cell.replace("|", r"\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _commands(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """The parsers that have no subcommands of their own."""
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    for group in groups:
        for command in group.choices.values():
            yield from _commands(command)
    if not groups:
        yield parser


def _command_section(parser: argparse.ArgumentParser) -> str:
    rows = [
        [f"`{', '.join(action.option_strings) or action.dest.upper()}`", action.help or ""]
        for action in parser._actions
        if action.dest != "help"
    ]
    parts = [f"### `{parser.prog}`", f"{parser.description}. {parser.epilog or ''}".strip()]
    return "\n\n".join(parts + [table(["Argument", "Meaning"], rows)] * bool(rows))


def _entry(name: str, thing: Any) -> list[str]:
    """A name with its parameters, and the first paragraph of its docstring."""
    summary = " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
        name += str(inspect.Signature(bare))
    return [f"`{name}`", summary]


def api_page() -> str:
    parser = argparse.ArgumentParser("dmhant")
    commands = parser.add_subparsers()
    for module in COMMANDS:
        module.add_to(commands)
    methods = {name: member for name, member in vars(dmhant.Run).items() if inspect.isfunction(member)}
    groups = {"dmhant": {name: getattr(dmhant, name) for name in dmhant.__all__}, "dmhant.Run": methods}
    for name in MODULES:
        module = getattr(dmhant, name)
        groups[module.__name__] = {member: getattr(module, member) for member in module.__all__}
    parts = [
        "# Commands and Python API",
        f"{GENERATED} `help()` has each function's arguments in full.",
        "## Python",
    ]
    for title, members in groups.items():
        rows = [_entry(name, thing) for name, thing in members.items() if callable(thing) and name[0] != "_"]
        parts += [f"### `{title}`", table(["Name", "What"], rows)]
    parts += [
        "## Commands",
        "`dmhant --import FILE COMMAND` first registers [models of your own](own-model.md).",
    ]
    return "\n\n".join([*parts, *map(_command_section, _commands(parser))]) + "\n"


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def setting_rows(settings: Settings, prefix: str, without: tuple[str, ...] = ()) -> Iterator[list[str]]:
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if name in without:
            continue
        if isinstance(value, Settings):
            yield from setting_rows(value, f"{prefix}{name}.")
        else:
            meaning = field.description or USUAL_MEANINGS[name]
            choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
            yield [
                f"`{prefix}{name}`",
                f"`{as_typed(value)}`",
                f"{meaning}. Of {choices}" if choices else meaning,
            ]


def settings_page() -> str:
    def section(title: str, rows: list[list[str]], *text: str) -> list[str]:
        return [title, *text, *[table(["Key", "Default", "Meaning"], rows)] * bool(rows)]

    parts = [
        "# Settings",
        f"{GENERATED} A setting goes in a [config](training.md#configs), or after a command as `key=value`.",
        *section("## A run", [*setting_rows(Config(), "", without=("data", "model", "train"))]),
        *section(
            "## Data", [*setting_rows(DataSettings(), "data.")], "`null` is settled by the [data](data.md)."
        ),
        *section(
            "## Training", [*setting_rows(TrainSettings(), "train.")], "Each model may have its own defaults."
        ),
        *section("## Models", [*setting_rows(ModelSettings(name="dmhant-plus"), "model.")]),
    ]
    for name, spec in MODELS.items():
        if isinstance(spec.model, str) and spec.model.startswith("dmhant."):
            own = " ".join(f"train.{key}={as_typed(value)}" for key, value in spec.train.items())
            text = f"{spec.label}. {spec.summary}." + f" It trains with `{own}`." * bool(own and spec.seeded)
            rows = [*setting_rows(spec.settings(), "model.", without=tuple(ModelSettings.model_fields))]
            parts += section(f"### `{name}`", rows, text)
    return "\n\n".join(parts) + "\n"
