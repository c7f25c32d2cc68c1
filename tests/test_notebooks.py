from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shown"),
    [("train_and_explain", ["image/png", "past cascade"]), ("build_a_model", ["difference"])],
)
def test_a_notebook_runs_and_shows_its_results(name, shown, tmp_path):
    notebook = nbformat.read(EXAMPLES / f"{name}.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = str([cell.get("outputs") for cell in notebook.cells])
    assert all(text in outputs for text in [*shown, "Test, real users"])
    assert "Warning" not in outputs
    assert not list(tmp_path.iterdir())
