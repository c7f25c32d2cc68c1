"""The source files that a module depends on, and a hash of their code. Nothing here imports a module."""

import ast
import hashlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A search is many times quicker than parsing, and an import that it finds in a string only adds a file.
_IMPORT = re.compile(r"\n[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^)]*|(?:\\\n|.)*)")


def source_file(module_name: str) -> Path | None:
    """A module's `.py` file, or None if it has none, as in a notebook."""
    top, *rest = module_name.split(".")
    if module_name in sys.modules:
        file = Path(getattr(sys.modules[module_name], "__file__", None) or "")
        return file.resolve() if file.suffix == ".py" and file.is_file() else None
    if not (spec := find_spec(top)):
        return None
    places = spec.submodule_search_locations or [(spec.origin or "").removesuffix(".py")]
    return next(filter(None, (_file_at(Path(place).resolve().joinpath(*rest)) for place in places)), None)


def imported_files(module_name: str, skip: Callable[[Path], bool] = lambda file: False) -> list[Path]:
    """A module's file and all that it imports, at any depth and also inside functions; sorted.

    Imports are followed into this package, the module's own package, and modules beside that, but not into
    other installed packages. An imported file for which `skip` is true is neither listed nor followed.
    """
    if not (start := source_file(module_name)):
        return []
    root = start.parents[module_name.count(".") + (start.name == "__init__.py")]
    roots = {module_name.partition(".")[0]: root, _PACKAGE.name: _PACKAGE.parent}
    beside = None if root.name in ("site-packages", "dist-packages") else root
    found, unread = {start}, [start]
    while unread:
        importer = unread.pop()
        for level, parts in _imports(importer):
            folder = importer.parents[level - 1] if level else roots.get(parts[0], beside)
            file = folder and _file_at(folder.joinpath(*parts))
            if file and file not in found and not skip(file):
                found.add(file)
                unread.append(file)
    return sorted(found)


def _imports(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Each name that may be an imported module: its number of leading dots, and its parts."""
    for dots, origin, listed in _IMPORT.findall("\n" + file.read_text("utf-8-sig", "replace")):
        names = re.findall(r"(?:^|,)[\s(\\]*([\w.]+)", re.sub("#.*", "", listed))
        for name in [origin, *(f"{origin}.{name}" for name in names)] if dots or origin else names:
            yield len(dots), name.split(".")


def _file_at(place: Path) -> Path | None:
    return next((file for file in (place / "__init__.py", Path(f"{place}.py")) if file.is_file()), None)


def code_digest(files: Iterable[Path]) -> str:
    """A hash of the files' code, to which comments, docstrings, layout and paths make no difference."""
    texts = sorted(_bare_code(file.read_bytes()) for file in files)
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


@cache
def _bare_code(source: bytes) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.unparse(tree)
