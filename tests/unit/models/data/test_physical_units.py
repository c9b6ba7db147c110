"""Astropy and Pint quantities are converted, or raise an error."""

import astropy.units as u
import dask.array as da
import numpy as np
import pint
import pytest
import xarray as xr
from astropy.table import Column as AstropyColumn
from astropy.utils.masked import Masked
from helpers.container_data import LINE, T, X
from numpy.testing import assert_allclose

import truecurve as tc
from truecurve.models.data.columns import as_column, as_numbers_in_unit, as_sigma
from truecurve.models.data.rows import as_rows

Quantity = pint.UnitRegistry().Quantity


@pytest.mark.parametrize(
    "make_quantity",
    [
        u.Quantity,
        Quantity,
        lambda values, unit: [value * u.Unit(unit) for value in values],
        lambda values, unit: AstropyColumn(values, unit=unit),
        lambda values, unit: xr.DataArray(Quantity(values, unit)),
    ],
)
def test_quantities_are_converted(make_quantity):
    fit = tc.maximum_likelihood(
        LINE, make_quantity(X, "nm"), make_quantity(T, "m"), sigma=make_quantity(50 + 0 * X, "cm")
    )
    assert_allclose(fit.weight_sd[1], 0.5 / np.sqrt(17.5))
    assert_allclose(fit.predict(make_quantity(X / 1000, "um")).mean, 1 + 2 * X)
    assert_allclose(fit.predict(X).mean, 1 + 2 * X)
    with pytest.raises(ValueError, match=r"x is in s.* cannot be converted"):
        fit.predict(make_quantity(X, "s"))


def test_saved_fit_preserves_unit(tmp_path):
    tc.maximum_likelihood(LINE, X * u.nm, T).save(tmp_path / "fit.nc")
    assert tc.load(tmp_path / "fit.nc").predict(0.002 * u.um).mean == pytest.approx(5)


def test_units_apply_to_dask_blocks():
    fit = tc.maximum_likelihood(LINE, da.from_array(X, 4), T * u.m, sigma=50 * u.cm)
    assert_allclose(fit.weight_sd[1], 0.5 / np.sqrt(17.5))


def test_appended_rows_convert_to_first_unit_without_sigma_offset():
    first = as_rows(X, Quantity(T, "degC"), 1)
    appended = as_rows([1], Quantity([212.0], "degF"), 9).match_units(first)
    assert_allclose([appended.t, appended.sigma], [[100], [5]])


@pytest.mark.parametrize(
    ("t", "sigma", "expected"),
    [
        (Quantity(T, "degC"), Quantity(2, "K"), 2),
        (Quantity(T, "K"), Quantity(9, "degF"), 5),
        (T * u.ABmag, 20 * u.mmag, 0.02),
        (T * u.Unit(1.23456789012 * u.m), 1.23456789012 * u.m, 1),
        (T * u.one, 5 * u.percent, 0.05),
    ],
)
def test_sigma_is_converted_as_difference(t, sigma, expected):
    assert_allclose(as_rows(X, t, sigma).sigma, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tc.maximum_likelihood(LINE, X, T).predict(1 * u.um), "goes with plain numbers"),
        (lambda: as_sigma(1 * u.cm, 3), "goes with plain numbers"),
        (lambda: tc.Normal(1 * u.m, 1), "goes with plain numbers"),
        (lambda: tc.Fourier(1, 1 * u.um), "plain number, in the unit of x"),
        (lambda: as_rows(X, T * u.ABmag, 1 * u.Jy), "cannot be converted"),
        (lambda: as_numbers_in_unit("t", Quantity(1, "um"), "astropy:nm"), "different libraries"),
        (lambda: as_column("x", [1 * u.nm, 2]), "some have none"),
        (lambda: as_column("x", [2, 1 * u.nm]), "cannot be read as numbers"),
        (lambda: as_column("x", Masked(X * u.nm, X == 2)), "missing value at row 2"),
    ],
)
def test_inconvertible_quantity_raises(build, message):
    with pytest.raises(ValueError, match=message):
        build()
