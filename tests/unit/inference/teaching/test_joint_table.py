"""`JointTable`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import truecurve as tc


def test_joint_table_matches_prml_fruit_example():
    boxes = tc.JointTable.from_conditional(
        [0.4, 0.6], [[1 / 4, 3 / 4], [3 / 4, 1 / 4]], ("box", "fruit"), ["red", "blue"], ["apple", "orange"]
    )
    assert boxes.marginal("fruit")["apple"] == pytest.approx(11 / 20)
    assert boxes.conditional("fruit").loc["orange", "red"] == pytest.approx(2 / 3)
    assert_allclose(boxes.bayes("fruit", "orange").loc["red"], [0.4, 0.75, 2 / 3])
    assert "fruit = apple" in str(boxes)


@pytest.fixture
def table():
    return tc.JointTable(
        pd.DataFrame([[1, 3], [0, 0]], pd.Index(["a", "b"], name="row"), pd.Index([0, 1], name="col"))
    )


def test_counts_preserve_labels(table):
    assert_allclose(table.bayes("col", 1)["posterior"], [1, 0])


def test_conditioning_on_zero_probability_value_raises(table):
    with pytest.raises(ValueError, match="no probability"):
        table.bayes("row", "b")


def test_invalid_counts_raise():
    for counts in ([[1, -1]], [1, 2], np.zeros((2, 2))):
        with pytest.raises(ValueError, match="counts must"):
            tc.JointTable(counts)
