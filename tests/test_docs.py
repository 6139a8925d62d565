"""The manual's examples run, its links lead somewhere, and every shipped study loads."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import ubusweep
from running import command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def first_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copy(ROOT / "workflows/gaussian.toml", folder / "study.toml")
    return folder, command("run", "study.toml", "--store", "out.zarr", cwd=folder, check=True).stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, first_study):
    script = "\n".join(blocks(page, "python"))
    done = subprocess.run([sys.executable, "-c", script], cwd=first_study[0], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_readme_shows_real_output(first_study):
    """To 1%, since another processor may round a path differently."""

    def parse(line):
        words = re.sub(r"[\[\],]|± \S+", " ", line).split()
        return [
            pytest.approx(float(word), rel=0.01) if word[0].isdigit() and "%" not in word else word
            for word in words
        ]

    printed = [parse(line) for line in first_study[1].splitlines()]
    shown = [line for line in blocks(PAGES[0], "text")[0].splitlines() if line.startswith(("ubu", "scheme"))]
    assert len(shown) > 3
    for line in shown:
        assert [getattr(word, "expected", word) for word in parse(line)] in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings
        ]


def test_study_examples_are_valid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text("def build(d): ...")
    Path("wines.csv").write_text("acid,notes,variety\n1,x,a\n2,y,a\n3,z,b\n5,w,b\n")
    examples = [
        tomllib.loads(text) for page in PAGES if page.name != "clusters.md" for text in blocks(page, "toml")
    ]
    assert len(examples) > 3
    for tables in examples:
        ubusweep.Study(**{"target": {"kind": "gaussian"}, "grid": {"d": 2, "h": 0.5}} | tables)


@pytest.mark.parametrize("file", sorted((ROOT / "workflows").glob("*.toml")), ids=lambda file: file.stem)
def test_each_workflow_loads_and_states_its_question_and_cost(file):
    assert ubusweep.load_study(file).grid.d
    assert re.match(r"# .*\?\n# Cost: .*\d", file.read_text())
