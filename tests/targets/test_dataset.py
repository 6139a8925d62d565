import io
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_digits

from ubusweep.errors import InputError
from ubusweep.study.loading import load_study
from ubusweep.targets import Multinomial, dataset
from ubusweep.targets.columns import Layout
from ubusweep.targets.delimited import read_delimited

X = np.array([[5.1, -3.0], [4.9, 1200.5], [7.0, 0.25], [6.4, 2.0]])
Y = np.array([0, 1, 0, 1])
NAMES = np.array(["rosé", "dry red"])[Y]
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": NAMES})
CSV = FRAME.to_csv(index=False)


def saved_by_numpy(**options):
    np.savetxt(text := io.StringIO(), np.column_stack([X, Y]), **options)
    return text.getvalue()


def read(folder, content, **keys):
    if isinstance(content, dict):
        np.savez(path := folder / "data.npz", **content)
    else:
        (path := folder / "data.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return Multinomial(**{"d": 4, "data": path, **keys})


FORMS = {
    "plain": (CSV, {}),
    "byte order mark": (CSV.replace("\n", "\r\n").encode("utf-8-sig"), {}),
    "windows code page": (CSV.encode("cp1252"), {}),
    "unicode text": (FRAME.to_csv(index=False, sep="\t").encode("utf-16"), {}),
    "decimal commas": ("sep=;\n" + FRAME.to_csv(index=False, sep=";", decimal=","), {}),
    "quoted decimal commas": (FRAME.to_csv(index=False, decimal=","), {}),
    "thousands": (CSV.replace("1200.5", '"1,200.5"'), {}),
    "pandas index": (FRAME.to_csv(), {}),
    "index saved twice": (FRAME.reset_index(names="Unnamed: 0").to_csv(), {}),
    "row names from R": (FRAME.set_axis(list("wxyz")).to_csv(sep=" ", index_label=False, quoting=2), {}),
    "title and empty rows": ("Wines by label,,\n,,\n\n" + CSV.replace("\n", "\n,,\n"), {}),
    "trailing separators": (CSV.replace("\n", ",\n"), {}),
    "repeated header": (CSV.replace("7.0", "a,b,label\n7.0"), {}),
    "letter case": (CSV.replace("label", " Wine Type "), {"label": "wine type"}),
    "label first": (FRAME[["label", "a", "b"]].to_csv(index=False), {}),
    "remarks": (FRAME.assign(Notes='said "ok"; fine').to_csv(index=False), {"ignore": "notes"}),
    "savetxt": (saved_by_numpy(header="a b y"), {}),
    "savetxt with commas": (saved_by_numpy(header="a,b,y", delimiter=","), {}),
    "no header": (saved_by_numpy(), {"label": -1}),
    "X and y": ({"X": X, "y": Y + 1.0}, {}),
    "unnamed arrays": ({"arr_0": X, "arr_1": NAMES.astype(object).astype(str)}, {}),
    "with extras": ({"data": X, "target": Y[:, None], "frame": None, "images": X[:, None]}, {}),
    "one-hot images": ({"pictures": X[:, None], "kind": np.eye(2)[Y]}, {"label": "Kind"}),
    "an array a column": ({"id": np.arange(4), "a": X[:, 0], "b": X[:, 1], "label": NAMES}, {}),
}


@pytest.mark.parametrize(("content", "keys"), FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_target(tmp_path, content, keys):
    target = read(tmp_path, content, **keys)
    np.testing.assert_array_equal(target.dataset.features, X)
    np.testing.assert_array_equal(target.dataset.labels, Y)
    assert target.identity() == read(tmp_path, CSV).identity()


@given(
    arrays(float, (5, 3), elements=st.floats(allow_nan=False, allow_infinity=False)),
    st.sampled_from([",.", ";,", "\t,", "|.", " ."]),
)
def test_numbers_survive_to_the_last_bit(values, style):
    text = pd.DataFrame(values).assign(label="a").to_csv(sep=style[0], decimal=style[1], index=False)
    np.testing.assert_array_equal(read_delimited(text.encode(), Layout(decimal=style[1]))[0], values)


def test_an_ambiguous_mark_must_be_stated(tmp_path):
    text = "a;label\n1.200;x\n30;x\n4.500;y\n7;y\n"
    with pytest.raises(InputError, match=r"row 2, column 'a': '1\.200' can be read in two ways"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=",").dataset.features.ravel().tolist() == [1200, 30, 4500, 7]
    assert read(tmp_path, text, decimal=".").dataset.features.ravel().tolist() == [1.2, 30, 4.5, 7]


def test_dummy_columns_count_once(tmp_path):
    frame = pd.get_dummies(FRAME.assign(a=["u", "u", "v", "v"], c=3), columns=["a"])
    assert read(tmp_path, frame.to_csv(), d=6).dataset.rank == 2
    with pytest.raises(InputError, match=r"d = 8 is impossible.*multiple of 2 up to 6"):
        read(tmp_path, frame.to_csv(), d=8)


def test_identity_follows_the_numbers(tmp_path):
    original = read(tmp_path, CSV)
    reordered = read(tmp_path, FRAME[["b", "label", "a"]].to_csv())
    assert reordered.identity() == original.identity()
    np.testing.assert_array_equal(reordered.predictors, original.predictors)
    assert read(tmp_path, CSV.replace("5.1", "5.2")).identity() != original.identity()
    assert read(tmp_path, {"X": X, "y": [0, 0, 1, 1]}).identity() != original.identity()


FAULTS = [
    (CSV, {"label": "lable"}, "no label column 'lable'; did you mean 'label'"),
    (CSV.replace("label", "wine"), {}, "no label column among a, b, wine"),
    (CSV.replace("b,", "y,"), {}, "'y' and 'label' could each be"),
    (CSV, {"ignore": ["notes"]}, "no column to ignore 'notes'"),
    (CSV, {"label": 3}, "label = 3 is outside"),
    (CSV, {"label": 2}, "row 1, column '0': 'a' is not a number"),
    ("Title\n\n" + CSV.replace("0.25", "n/a"), {}, "row 6, column 'b': 'n/a' is not a number"),
    (CSV.replace("0.25", ""), {}, "row 4, column 'b': '' is not a number"),
    (CSV.replace("0.25", "1e999"), {}, "'1e999' is not a number"),
    (CSV.replace("0.25", '"0,25"'), {}, "'0,25' is not a number"),
    (CSV.replace("0.25", "0,25"), {}, "row 4 has 4 cells"),
    (CSV + "1,2,\n", {}, "row 6: the label '' is missing"),
    (CSV + "1,2,Rosé\n", {}, "row 6: the label 'Rosé' differs from 'rosé' only in case"),
    (CSV + "23.4,1199.75,Total\n", {}, "row 6: the label 'Total' occurs only once"),
    (CSV.replace("rosé", "dry red"), {}, "at least two values"),
    ("id,label\n1,a\n2,a\n3,b\n4,b\n", {}, "no feature that varies"),
    ("a,b,label\n", {}, "no rows below its header"),
    ("", {}, "holds no table"),
    (b"PK\x03\x04\x14\x00\x00\x00", {}, "not a text file"),
    ({"X": X, "z": Y}, {}, "no label column among X, z"),
    ({"X": X.T, "y": Y}, {}, r"each of the 4 labels, but 'X' has shape \(2, 4\)"),
    ({"X": np.where(X == 7, np.nan, X), "y": Y}, {}, "array 'X', row 2, column 0: nan"),
    ({"X": X.astype(str), "y": Y}, {}, "array 'X' holds str"),
    ({"X": X, "y": NAMES.astype(object)}, {}, "array 'y' .* Python objects"),
    ({"train": X, "test": X, "y": Y}, {}, "train and test could each be the features"),
    ({"X": X[:0], "y": Y[:0]}, {}, "at least two values"),
]


@pytest.mark.parametrize(("content", "keys", "message"), FAULTS, ids=range(len(FAULTS)))
def test_faults_are_named_in_one_line(tmp_path, content, keys, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, content, **keys)
    assert str(tmp_path) in str(caught.value)
    assert "\n" not in str(caught.value)


@given(st.text('0123.,; \t\n"ay#-', max_size=40), st.sampled_from([None, "a", 0, -1]))
def test_any_text_is_read_or_refused(text, label):
    try:
        features, labels = read_delimited(text.encode(), Layout(label))
    except InputError:
        return
    assert len(features) == len(labels)
    assert np.isfinite(features).all()


def test_missing_damaged_and_oversized_files(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        Multinomial(d=4, data=tmp_path / "absent.csv")
    (tmp_path / "text.npz").write_text(CSV)
    with pytest.raises(InputError, match="not a readable NPZ file"):
        Multinomial(d=4, data=tmp_path / "text.npz")
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(dataset.MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        Multinomial(d=4, data=tmp_path / "huge.csv")


def test_a_file_with_a_colon_in_its_name_is_found_beside_the_study(tmp_path):
    (tmp_path / "10:30.csv").write_text("a,label\n1,x\n2,x\n3,y\n5,y\n")
    (file := tmp_path / "study.toml").write_text(
        'target = {kind = "multinomial", data = "10:30.csv"}\ngrid = {d = 2, h = 0.5}\n'
    )
    assert load_study(file).build_target(2).dataset.classes == 2


def test_digits_are_those_that_scikit_learn_loads():
    features, labels = load_digits(return_X_y=True)
    ours = Multinomial(d=10).dataset
    np.testing.assert_array_equal(ours.features, features)
    np.testing.assert_array_equal(ours.labels, labels)


def test_digits_need_their_extra(monkeypatch):
    dataset._digits.cache_clear()
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(InputError, match="needs scikit-learn; install the `digits` extra"):
        Multinomial(d=10)
