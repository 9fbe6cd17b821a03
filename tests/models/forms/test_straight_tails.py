import numpy as np

from asymcli.models.forms.straight_tails import StraightTails


def test_its_parameters_are_in_units_of_the_scale_and_half_the_distance_between_the_limits():
    # A saved model holds them, so their meaning may never change.
    form = StraightTails("x", (2.0, 10.0), 3.0, (-1.0, 0.5, 2.0, 1.5))
    x = np.array([-2.0, 2.0, 10.0, 14.0])
    prices = form.price(form.terms({"x": x}, {}), np.full(4, 7.0))
    np.testing.assert_allclose(prices, 3.0 * np.array([0.5 + 1.0, 0.5, 1.5, 1.5 + 2.0]), rtol=1e-15)
