"""A bundle opens whole, or not at all."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import read_csv
from telefill import Model, TelefillError, fill
from telefill.bundle import Bundle, load_bundle

STORED = Path(__file__).parent / "stored"


def repacked(source, path, name, change):
    with zipfile.ZipFile(source) as before, zipfile.ZipFile(path, "w") as after:
        for member in before.namelist():
            after.writestr(member, change(before.read(member)) if member == name else before.read(member))
    return path


def test_a_version_1_bundle_fills_as_it_did_when_it_was_made():
    expected = read_csv(STORED / "version1.csv").columns
    names = list(expected)[::3]
    sparse = {name: np.where(expected[name + "_filled"] == 1, np.nan, expected[name]) for name in names}
    out = fill(read_csv(STORED / "version1.csv").time_s, sparse, model=STORED / "version1.tfm").columns
    for name, column in expected.items():
        np.testing.assert_allclose(out[name], column, rtol=1e-3 * name.endswith("_std"), atol=1e-4)


def test_changed_weights_are_noticed(model_path, tmp_path):
    path = repacked(
        model_path, tmp_path / "m", "model.onnx", lambda graph: graph[:50_000] + bytes(400) + graph[50_400:]
    )
    with pytest.raises(TelefillError, match="checksum"):
        load_bundle(path)


def test_a_newer_format_asks_for_an_upgrade(model_path, tmp_path):
    path = repacked(
        model_path,
        tmp_path / "m",
        "manifest.json",
        lambda text: json.dumps(json.loads(text) | {"version": 2}),
    )
    with pytest.raises(TelefillError, match="upgrade"):
        load_bundle(path)


@given(place=st.integers(-300, 300), byte=st.integers(0, 255), cut=st.booleans())
def test_any_damage_gives_the_same_bundle_or_an_error(model_path, model, tmp_path, place, byte, cut):
    content = bytearray(model_path.read_bytes())
    content[place] = byte
    (tmp_path / "m").write_bytes(content[:place] if cut else content)
    try:
        assert load_bundle(tmp_path / "m") == model.bundle
    except TelefillError as error:
        assert "damaged" in str(error)


def test_a_graph_that_cannot_run_is_refused(model):
    with pytest.raises(TelefillError, match="cannot run"):
        Model(Bundle(model.manifest, model.bundle.graph[:1000]))


def test_a_bundle_holds_no_path_of_the_machine_that_made_it(model, logs):
    for private in (str(logs), str(Path(__file__).parents[1])):
        assert private.encode() not in model.bundle.graph + repr(model.manifest).encode()
