import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import ubusweep
from running import digests
from ubusweep import InputError
from ubusweep.cli import app
from ubusweep.report import latex, tables

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.text, self.tags, self.targets = folder, "", set(), {"src": [], "href": []}
        self.feed((folder / "index.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        for name, value in attributes:
            self.targets.get(name, []).append(value)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def pages(tmp_path_factory, bias_path, local_error, convergence, unfinished_path):
    folder = tmp_path_factory.mktemp("reports")
    damaged = shutil.copytree(bias_path, folder / "bias.zarr")
    for chunk in damaged.glob("trajectories/*/[xv]/c.*"):
        chunk.write_bytes(b"corrupt")
    ubusweep.write_report(damaged, folder / "bias", metric="x")
    ubusweep.write_report(local_error, folder / "local_error", metric="x", d=16)
    ubusweep.write_report(convergence, folder / "convergence", metric="P")
    result = CliRunner().invoke(app, ["report", str(unfinished_path), "--out", str(folder / "unfinished")])
    assert result.stdout.strip() == str(folder / "unfinished/index.html")
    return {name: Page(folder / name) for name in ("bias", "local_error", "convergence", "unfinished")}


@pytest.mark.parametrize("name", ["bias", "local_error", "convergence", "unfinished"])
def test_a_page_is_self_contained_and_lists_every_file_beside_it(pages, name):
    page = pages[name]
    assert page.targets["src"]
    assert all(source.startswith("data:image/png;base64,iVBOR") for source in page.targets["src"])
    assert not page.tags & {"script", "link"}
    assert {"index.html", *page.targets["href"]} == set(digests(page.folder))
    assert len(list(page.folder.glob("figures/*.pdf"))) == len(page.targets["src"])
    order = [
        page.text.index(heading) for heading in ("Finding", "Figures", "What was left out", "Provenance")
    ]
    assert order == sorted(order)
    assert not re.search(r"\b(nan|None)\b", page.text)


def test_the_finding_and_what_was_left_out(pages, bias):
    text, fit = pages["bias"].text, bias["fits"].sel(scheme="ubu", metric="x", quantity="w2")
    value, low, high = (fit[f"exponent_h{end}"].item() for end in ("", "_lo", "_hi"))
    assert f"{value:.3f} [{low:.3f}, {high:.3f}] in h, which agrees with the expected 2" in text
    assert "strong error" in text
    omitted = pd.read_csv(pages["bias"].folder / "tables/left_out.csv")
    assert omitted.verdict.value_counts().to_dict() == {"unresolved": 6, "diverged": 4}
    assert all(reason in text for reason in omitted.reason)
    assert "no h reaches ε" in pages["convergence"].text
    for part in ("unfinished", "not guaranteed to be strongly convex", "1 failed", "no seed has finished"):
        assert part in pages["unfinished"].text
        assert part not in text


def test_csv_has_every_digit(pages, bias):
    rows = pd.read_csv(
        pages["bias"].folder / "tables/results.csv", converters={"w2": lambda text: float(text or "nan")}
    )
    np.testing.assert_equal(rows.w2.values, bias["results"].w2.sel(metric="x").values.ravel())


def test_users_text_stays_text(pages, hostile):
    page = pages["unfinished"]
    assert page.text.count(hostile) == 3  # the heading, the traceback and the settings
    assert "<b>half&.zarr" in page.text
    settings = pd.read_csv(page.folder / "tables/study.csv").set_index("key").value
    assert settings["factory"] == "'" + hostile
    assert tables.csv(pd.DataFrame({"a": ["-1.5", "-x", " @y"]})).splitlines() == ["a", "-1.5", "'-x", "' @y"]
    assert r"\& \$x\_\{1\}\textasciicircum{}\% \#" in (page.folder / "tables/study.tex").read_text()


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler"
)
def test_latex_compiles_and_prints_users_text(pages, tmp_path):
    long = pd.DataFrame({"text": ["[1em]", "*", "a--b", "!`\n\x00"] * 15, "x": -1.5e-7})
    parts = [file.read_text("utf-8") for page in pages.values() for file in page.folder.glob("tables/*.tex")]
    body = "\n".join([*parts, latex.tabular(long, "")])
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}\pdfpagewidth=90cm"
    (tmp_path / "all.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\\end{{document}}", "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, check=True, timeout=120)
    text = subprocess.check_output(["pdftotext", "all.pdf", "-"], cwd=tmp_path, text=True)
    for part in ("<script>alert(1)</script>", r"\input{none}", "[1em]", "a--b"):
        assert part in text


def test_an_earlier_report_is_replaced_and_other_files_are_kept(pages, unfinished_path, tmp_path):
    folder = shutil.copytree(pages["bias"].folder, tmp_path / "report")
    (folder / "figures/mine.pdf").write_text("mine")
    ubusweep.write_report(unfinished_path, folder, metric="P")
    assert set(digests(folder)) == {"index.html", "figures/mine.pdf", *Page(folder).targets["href"]}


@pytest.mark.parametrize(
    ("existing", "out"), [("index.html", "."), ("tables/results.csv", "."), ("a", "a/b"), ("zarr.json", "in")]
)
def test_nothing_else_is_overwritten(unfinished_path, tmp_path, existing, out):
    (tmp_path / existing).parent.mkdir(exist_ok=True)
    (tmp_path / existing).write_text("mine")
    before = digests(tmp_path)
    with pytest.raises(InputError):
        ubusweep.write_report(unfinished_path, tmp_path / out, metric="P")
    assert digests(tmp_path) == before
