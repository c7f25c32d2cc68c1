import ast
from graphlib import TopologicalSorter
from pathlib import Path

import dmhant
from dmhant.models import MODELS

ROOT = Path(dmhant.__file__).parent
LAYERS = "cli testing experiments runs training forecast models evaluation evidence nn ops data util".split()  # noqa: SIM905
FILES = {
    ".".join(("dmhant", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported(module):
    """The package's modules that this one imports, wherever in the file."""
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = getattr(node, "module", "")
            for alias in node.names:
                yield from [name for name in (f"{origin}.{alias.name}".lstrip("."), origin) if name in FILES][
                    :1
                ]


def layer(module):
    return next((LAYERS.index(part) for part in module.split(".")[1:2] if part in LAYERS), None)


def test_imports_point_one_way():
    links = [(a, b) for a in FILES for b in imported(a) if None not in (layer(a), layer(b))]
    assert ("dmhant.runs.fit", "dmhant.data.load") in links
    assert not [(a, b) for a, b in links if layer(b) < layer(a)]


def test_no_file_imports_another_in_a_circle():
    assert (
        len(list(TopologicalSorter({module: set(imported(module)) for module in FILES}).static_order())) > 100
    )


def test_nothing_tests_for_a_models_name():
    """Migrations speak of the models of earlier releases, which cannot change. `evidence` is a column too."""
    for module, path in FILES.items():
        comparisons = (
            node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Compare)
        )
        words = {
            part.value for node in comparisons for part in ast.walk(node) if isinstance(part, ast.Constant)
        }
        assert module == "dmhant.runs.migrations" or not words & set(MODELS) - {"evidence"}, module
