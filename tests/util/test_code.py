import ast
import sys
from pathlib import Path

import pytest

import dmhant
from dmhant.util.code import code_digest, imported_files

PACKAGE = Path(dmhant.__file__).resolve().parent


@pytest.mark.parametrize(("folder", "beside"), [("project", {"near.py"}), ("site-packages", set())])
def test_imports_are_followed_in_every_form_without_importing(folder, beside, tmp_path, monkeypatch):
    files = {
        "mine/__init__.py": "raise SystemExit",
        "mine/model.py": "import json, near as n\nfrom mine.parts import (  # unused\n a as unused,\n b,\n)",
        "mine/parts/__init__.py": "",
        "mine/parts/a.py": "def late():\n    from ..deep import value",
        "mine/parts/b.py": "\ufefffrom . import a, \\\r\n    c",
        "mine/parts/c.py": "import mine.model\nfrom dmhant.util.errors import DataError",
        "mine/parts/unused.py": "",
        "mine/deep.py": "value = 1",
        "near.py": "",
    }
    for name, text in files.items():
        (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / name).write_bytes(text.encode())
    monkeypatch.syspath_prepend(tmp_path / folder)
    direct = {"model.py", "__init__.py", "a.py", "deep.py"} | beside
    assert {file.name for file in imported_files("mine.model")} == direct | {"b.py", "c.py", "errors.py"}
    assert {file.name for file in imported_files("mine.model", lambda file: file.stem == "b")} == direct
    assert "mine" not in sys.modules
    assert imported_files("mine.absent") == imported_files("sys") == []


def test_a_file_elsewhere_on_the_path_is_followed_unless_it_is_installed(tmp_path, monkeypatch):
    files = {"project/start.py": "import far, library", "tools/far.py": "", "site-packages/library.py": ""}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
        monkeypatch.syspath_prepend((tmp_path / name).parent)
    assert [file.name for file in imported_files("start")] == ["start.py", "far.py"]


def test_no_import_in_this_package_is_missed():
    files = imported_files("dmhant.runs.fit")
    assert PACKAGE / "util" / "errors.py" in files
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("dmhant."):
            place = PACKAGE.parent.joinpath(*node.module.split("."))
            assert place.with_suffix(".py") in files or place / "__init__.py" in files


def test_only_code_counts_in_the_digest(tmp_path):
    def digest(text, name="a.py"):
        (tmp_path / name).write_text(text)
        return code_digest([tmp_path / name])

    plain = digest("def f(x):\n    return x + 1")
    assert digest('"""About."""\ndef f(x):  # why\n    "Adds."\n\n    return (x\n  + 1)', "b.py") == plain
    assert digest("def f(x):\n    return x + 2") != plain
