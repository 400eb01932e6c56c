"""Data as people save it, and results that must not replace what was read."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import tilewright
from onnx_models import floats, parse, with_weights

import tilewright as tw

NAME = "input:0"
DATA = {NAME: floats(8, 8), "labels": np.arange(8) % 4}


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = parse("g (float[4, 8] x) => (float[4, 4] y) { y = MatMul(x, w) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = NAME
    onnx.save(with_weights(model, w=floats(8, 4)), "m.onnx")


def save(path, arrays):
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("wb") as file:
        np.savez(file, **arrays) if isinstance(arrays, dict) else np.save(file, arrays)
    return path


def in_a_folder(extension):
    for name, array in DATA.items():
        save(f"folder/{name}{extension}", array)
    return "folder"


def appended():
    save("d.npz", DATA | {"labels": np.zeros(8, int)})
    with (
        pytest.warns(UserWarning, match="Duplicate"),
        zipfile.ZipFile("d.npz", "a") as archive,
        archive.open("labels.npy", "w") as file,
    ):
        np.save(file, DATA["labels"])
    return "d.npz"


FORMS = {
    "folder": lambda: in_a_folder(".npy"),
    "capitals in a folder": lambda: in_a_folder(".NPY"),
    "capitals": lambda: save("DATA.NPZ", DATA),
    "other arrays": lambda: save("d.npz", DATA | {"names": np.array(list("abcd")), "notes": {}}),
    "other types": lambda: save(
        "d.npz", {NAME: np.float64(DATA[NAME]), "labels": np.uint8(DATA["labels"])}
    ),
    "an array saved again": appended,
}


@pytest.mark.parametrize("form", FORMS)
def test_data_trains_as_its_clean_form_does(form):
    def loss(path):
        return tilewright("train", "m.onnx", "--data", path).stdout.splitlines()[0]

    assert loss(FORMS[form]()) == loss(save("clean.npz", DATA))


def test_two_files_for_one_name_are_refused():
    save("folder/input%3A0.npy", DATA[NAME])
    assert "could be" in tilewright("train", "m.onnx", "--data", in_a_folder(".npy"), code=1).stderr


def test_an_archive_of_inputs_may_hold_other_arrays():
    save("X.NPZ", {NAME: np.float64(floats(4, 8)), "names": np.array(["a"])})
    for argument in ("X.NPZ", f"{NAME}=X.NPZ"):
        tilewright("run", "m.onnx", "--input", argument, "--output", "out")
        np.testing.assert_allclose(np.load("out/y.npy"), floats(4, 8) @ floats(8, 4), 1e-5, 1e-6)
    save("x.npy", np.full((4, 8), 1e300))
    assert "is given f64" in tilewright("run", "m.onnx", "--input", "x.npy", code=1).stderr


@pytest.mark.parametrize(
    "words",
    [
        "run --output chip --dump-ir ir",
        "run --output out --report out/y.npy",
        "run --output new --trace new",
        "run --input out/y.npy --output out",
        "sweep --vary target=mk2,chip --csv chip",
        "sweep --vary target=mk2,chip --report chip",
        "train --data folder --export folder/labels.NPY",
    ],
)
def test_no_result_replaces_a_file_that_is_read_or_another_result(words):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    Path("chip").write_text(str(tw.target("tiny")))
    save("out/y.npy", floats(4, 8))
    in_a_folder(".NPY")
    before = files()
    tilewright(*words.split(), "m.onnx", code=1)
    assert files() == before


def test_nor_does_one_from_python():
    Path("chip").write_text(str(tw.target("tiny")))
    onnx.save(
        onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    with pytest.raises(tw.Error, match="a file of its own"):
        tw.sweep("m.onnx", {"target": ["mk2", "chip"]}, csv="chip")
    trainer = tw.TrainingSession("m.onnx", tw.CrossEntropy("y"), tw.SGD(lr=1), target="chip")
    for path in ("chip", "w"):
        with pytest.raises(tw.Error, match="a file of its own"):
            trainer.export_onnx(path)
