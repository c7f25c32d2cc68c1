import ast
from pathlib import Path

import dmhant

LAYERS = [
    "cli",
    "experiments",
    "runs",
    "training",
    "models",
    "evaluation",
    "evidence",
    "nn",
    "ops",
    "data",
    "util",
]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                package, *rest = f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".")
                if package == "dmhant" and rest and rest[0] in LAYERS:
                    yield rest[0]


def test_imports_point_one_way():
    root = Path(dmhant.__file__).parent
    links = [
        (path.name, layer, other)
        for layer in LAYERS
        for path in (root / layer).rglob("*.py")
        for other in imported_layers(path)
    ]
    assert ("fit.py", "runs", "data") in links
    assert not [link for link in links if LAYERS.index(link[2]) < LAYERS.index(link[1])]
