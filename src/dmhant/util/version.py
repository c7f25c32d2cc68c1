"""The version of this package, and of those that a result depends on."""

VERSION = "0.2.0"


def versions() -> dict[str, str]:
    """What a run folder and a study's results record."""
    import platform
    from importlib.metadata import version

    packages = {name: version(name) for name in ("torch", "numpy", "numba", "scipy")}
    return {"dmhant": VERSION, "python": platform.python_version(), **packages}
