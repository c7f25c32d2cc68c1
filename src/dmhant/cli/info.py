"""`dmhant models` and `dmhant doctor`."""

import platform
from argparse import Namespace
from importlib import metadata

from dmhant.models.registry import MODELS
from dmhant.training.config import load_config
from dmhant.util.settings import Settings
from dmhant.util.version import VERSION

_PACKAGES = "torch numba numpy scipy pandas pyarrow pydantic dgl triton ray optuna"


def models(arguments: Namespace) -> None:
    if not arguments.name:
        for name, spec in MODELS.items():
            print(f"{name:14}{spec.summary}" + (f" [{spec.inputs}]" if spec.inputs else ""))
        return
    config = load_config(model=arguments.name)
    spec = MODELS[config.model.name]
    print(f"# {spec.label}: {spec.summary}" + (f" ({spec.citation})" if spec.citation else ""))
    for section in ("model", "train"):
        _print_settings(section, getattr(config, section))


def _print_settings(section: str, settings: Settings, indent: str = "") -> None:
    print(f"{indent}{section}:")
    for key, value in settings.model_dump(mode="json").items():
        if isinstance(part := getattr(settings, key), Settings):
            _print_settings(key, part, f"{indent}  ")
            continue
        line = f"{indent}  {key}: {'null' if value is None else value}"
        about = type(settings).model_fields[key].description
        print(f"{line:28}  # {about}" if about else line)


def doctor(_: Namespace) -> None:
    import torch

    from dmhant.ops.backend import has_bfloat16
    from dmhant.training.hardware import describe_cards

    print(f"dmhant {VERSION}, Python {platform.python_version()}, {platform.platform()}")
    installed = {found.name.lower(): found.version for found in metadata.distributions()}
    for name in _PACKAGES.split():
        print(f"{name} {installed.get(name, 'is not installed')}")
    bfloat16 = "with" if has_bfloat16(torch.device("cpu")) else "without"
    instructions = torch.backends.cpu.get_cpu_capability()
    print(f"CPU: {torch.get_num_threads()} threads, {instructions}, {bfloat16} bfloat16")
    print("CUDA:", describe_cards())
