"""The source files that a module depends on, and a hash of their code. Nothing here imports a module."""

import ast
import hashlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

_PACKAGE = Path(__file__).resolve().parents[1]
# A search is many times quicker than parsing, and an import that it finds in a string only adds a file.
_IMPORT = re.compile(r"\n[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^)]*|(?:\\\n|.)*)")
_INSTALLED = {"site-packages", "dist-packages"}
# A file's source, with the `__spec__` that its module had when it was read. A reload makes a new one.
_imported: dict[Path, tuple[object, bytes]] = {}


def source_file(module_name: str) -> Path | None:
    """A module's `.py` file, or None if it has none, as in a notebook."""
    top, *rest = module_name.split(".")
    if module_name in sys.modules:
        file = Path(getattr(sys.modules[module_name], "__file__", None) or "")
        return file.resolve() if file.suffix == ".py" and file.is_file() else None
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else top and find_spec(top)
    if not spec:
        return None
    places = spec.submodule_search_locations or [(spec.origin or "").removesuffix(".py")]
    return next(filter(None, (_file_at(Path(place).resolve().joinpath(*rest)) for place in places)), None)


def imported_files(module_name: str, skip: Callable[[Path], bool] = lambda file: False) -> list[Path]:
    """A module's file and all that it imports, at any depth and also inside functions; sorted.

    Imports are followed into this package, the module's own package, and the user's other files, but not into
    other installed packages. An imported file for which `skip` is true is neither listed nor followed.
    """
    if not (start := source_file(module_name)):
        return []
    root = start.parents[module_name.count(".") + (start.name == "__init__.py")]
    roots = {module_name.partition(".")[0]: root, _PACKAGE.name: _PACKAGE.parent}
    beside = None if root.name in _INSTALLED else root
    found, unread = {start}, [start]
    while unread:
        importer = unread.pop()
        for level, parts in _imports(importer):
            folder = importer.parents[level - 1] if level else roots.get(parts[0], beside)
            file = folder and _file_at(folder.joinpath(*parts))
            if not (
                file or level or importer.is_relative_to(_PACKAGE) or parts[0] in sys.stdlib_module_names
            ):
                file = next(filter(_is_own, [source_file(".".join(parts))]), None)  # Elsewhere on the path
            if file and file not in found and not skip(file):
                found.add(file)
                unread.append(file)
    return sorted(found)


def own_files(module_name: str) -> list[Path]:
    """Those of `imported_files` that the user may edit: neither this package's, nor installed."""
    if not _is_own(source_file(module_name)):
        return []
    return imported_files(module_name, lambda file: not _is_own(file))


def _is_own(file: Path | None) -> bool:
    return file is not None and not file.is_relative_to(_PACKAGE) and _INSTALLED.isdisjoint(file.parts)


def modules_of(file: Path) -> list[ModuleType]:
    """The imported modules that came from this file, even if it has been moved since."""
    stem = file.parent.name if file.name == "__init__.py" else file.stem
    named = [
        module for name, module in sys.modules.copy().items() if name.rpartition(".")[2] in (stem, "__main__")
    ]
    return [module for module in named if Path(getattr(module, "__file__", None) or "").resolve() == file]


def as_imported(file: Path) -> bytes | None:
    """A file's source at the first call since it was last imported; None if it has not been imported."""
    if not (modules := modules_of(file)):
        return None
    if file not in _imported or _imported[file][0] is not modules[0].__spec__:
        _imported[file] = modules[0].__spec__, file.read_bytes()
    return _imported[file][1]


def imported_otherwise(sources: Mapping[Path, bytes]) -> list[Path]:
    """Those of these files of which this process has imported other code than is given."""
    imported = {file: as_imported(file) for file in sources}
    return [
        file
        for file, source in imported.items()
        if source is not None and _bare_code(source) != _bare_code(sources[file])
    ]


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
    try:
        tree = ast.parse(source)
    except SyntaxError:  # It is being edited.
        return repr(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.unparse(tree)
