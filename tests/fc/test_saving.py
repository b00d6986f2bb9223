from pathlib import Path

import numpy as np
import pytest

from course.data.saved import read_model, write_model
from course.fc import MLP
from tests.compare import assert_close, normal

KEPT = Path(__file__).with_name("mlp_version_1.npz")  # never rewrite it: users have such files
PENGUINS = [[39.1, 18.7, 181, 3750], [49.0, 19.5, 197, 3750], [47.5, 14.2, 215, 5000]]


def test_a_model_comes_back_whole(cpu, tmp_path):
    x, y = normal(20, 3), ["né", "oui"] * 10
    model = MLP((5, 4), learning_rate=0.05, epochs=2, batch_size=7, seed=9).fit(x, y)
    model.save(tmp_path / "model.npz")
    loaded = MLP.load(tmp_path / "model.npz")
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(loaded.predict_proba(x), model.predict_proba(x))
    np.testing.assert_array_equal(loaded.loss_curve_, model.loss_curve_)
    assert loaded.classes_.tolist() == ["né", "oui"]


def test_a_file_from_the_first_release_opens(backend):
    model = MLP.load(KEPT)
    assert repr(model) == "MLP(hidden=(6, 5), learning_rate=0.2, epochs=20, batch_size=64, seed=0)"
    assert model.feature_names_in_[-1] == "body_mass_g"
    assert model.predict(PENGUINS).tolist() == ["Adelie", "Chinstrap", "Gentoo"]
    with np.load(KEPT) as file:  # as docs/formats.md describes it
        values = (PENGUINS - file["offset"]) * file["scale"]
        for depth in range(3):
            values = (values.clip(0) if depth else values) @ file[f"weight{depth}"]
            values += file[f"bias{depth}"]
        assert_close(model.decision_function(PENGUINS), values)
        np.testing.assert_array_equal(model.loss_curve_, file["losses"])


@pytest.mark.parametrize(
    ("entry", "value"),
    [
        ("weight0", None),
        ("weight1", None),
        ("weight2", None),
        ("weight1", np.zeros((7, 5), "f")),
        ("bias0", np.full(6, np.nan, "f")),
        ("scale", np.zeros(3, "f")),
        ("classes", np.arange(2)),
        ("hidden", ["wide"]),
        ("epochs", 0),
        ("feature_names", ["one"]),
    ],
)
def test_entries_that_do_not_add_up(tmp_path, entry, value):
    saved = read_model(KEPT, "MLP")
    entries = saved.settings if entry in saved.settings else saved.arrays
    del entries[entry]
    if value is not None:
        entries[entry] = value
    write_model(tmp_path / "model.npz", "MLP", saved.settings, saved.arrays)
    with pytest.raises(ValueError, match="is damaged"):
        MLP.load(tmp_path / "model.npz")
