"""The notebooks run in a real kernel, and use only what users may."""

import ast
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import ubusweep

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@each_notebook
def test_is_stored_without_outputs_and_imports_only_public_names(path):
    cells = code_cells(nbformat.read(path, 4))
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    nodes = list(ast.walk(ast.parse("\n".join(cell.source for cell in cells))))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    names = [f"{node.module}.{alias.name}" for node in imports for alias in node.names]
    names += [ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute | ast.alias)]
    used = set(re.findall(r"\bubusweep\.(\w+)", " ".join(names)))
    assert {"run"} <= used <= set(ubusweep.__all__)


@each_notebook
def test_runs_with_progress_bars_and_figures_and_no_warning(path, tmp_path):
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    shown = [output.data for output in outputs if "data" in output]
    assert any(re.search("running.*100%", data["text/plain"]) for data in shown)
    assert any("image/png" in data for data in shown)
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
