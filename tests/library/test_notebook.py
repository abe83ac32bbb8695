import nbformat
from nbclient import NotebookClient

from tests.helpers.projects import ROOT


def test_example_notebook_runs_outside_a_project_and_shows_progress(tmp_path):
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    data = [output.get("data", {}) for output in outputs]
    assert sum("image/png" in item for item in data) == 4
    bars = [item["text/plain"] for item in data if "val accuracy" in item.get("text/plain", "")]
    assert [bar.partition(":")[0] for bar in bars] == ["mlp", "cnn", *["audit"] * 3]
    assert all("100%" in bar for bar in bars)
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert list(tmp_path.iterdir()) == []
