from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from course.data.saved import read_model, write_model
from course.logreg import LogisticRegression
from tests.logreg.problems import FIVE_X, FIVE_Y

KEPT = Path(__file__).with_name("format_1.npz")  # never rewrite it: users have files like this


def test_a_file_in_version_1_of_the_format_still_opens(backend):
    model = LogisticRegression.load(KEPT)
    assert (model.learning_rate, model.iterations, model.l2) == (0.1, 100, 0.0)
    assert model.coef_[0] == pytest.approx([0.00032695, 1.5874591], abs=1e-5)
    assert model.intercept_ == pytest.approx([-0.7940093], abs=1e-5)
    assert model.loss_curve_[[0, 99]] == pytest.approx([0.692947, 0.374983], abs=1e-5)
    assert model.predict(pd.DataFrame({"xj": [0, 1], "xi": [1, 0]})).tolist() == ["non", "sí"]


@pytest.mark.parametrize("y", [np.uint8(FIVE_Y), np.bool_(FIVE_Y), list("aaabb")])
def test_a_model_comes_back_whole(cpu, tmp_path, y):
    model = LogisticRegression(np.float32(0.5), np.int64(7), 1).fit(FIVE_X, y)
    model.save(tmp_path / "model")
    loaded = LogisticRegression.load(str(tmp_path / "model"))
    assert (loaded.learning_rate, loaded.iterations, loaded.l2) == (0.5, 7, 1)
    assert loaded.feature_names_in_ is None
    for name in "coef_", "intercept_", "classes_", "loss_curve_":
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name), strict=True)


@pytest.mark.parametrize(
    ("settings", "arrays"),
    [
        ({"iterations": -1}, {}),
        ({"l2": "none"}, {}),
        ({"feature_names": ["one"]}, {}),
        ({"feature_names": [1, 2]}, {}),
        ({}, {"weights": np.float32([np.nan, 1])}),
        ({}, {"bias": np.float32([])}),
        ({}, {"classes": np.arange(3)}),
    ],
)
def test_entries_that_make_no_model_are_refused(tmp_path, settings, arrays):
    kept = read_model(KEPT, "LogisticRegression")
    write_model(
        tmp_path / "m", "LogisticRegression", kept.settings | settings, kept.arrays | arrays
    )
    with pytest.raises(ValueError, match="is damaged"):
        LogisticRegression.load(tmp_path / "m")
