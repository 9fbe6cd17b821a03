import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from asymcli.core.box import point_hashes
from asymcli.labels.cache import LabelCache
from asymcli.pricers.engine import Block, Prices
from asymcli.system.files import sha256

X = np.arange(5.0)
KEYS = point_hashes({"a": X, "b": -X})


def block(price, **facts):
    return Block(Prices(price), 0.0, **facts)


def found(cache, shelf, keys=KEYS, **options):
    prices = np.full(len(keys), np.nan)
    for rows, each in cache.find(shelf, keys, **options):
        prices[rows] = each.prices.price
    return prices


def test_prices_are_found_by_point_shelf_and_pricer(tmp_path):
    LabelCache(tmp_path, "f").add("shelf", KEYS[:3], block(X[:3]))
    cache, keys = LabelCache(tmp_path, "f"), point_hashes({"b": -X, "a": X})
    np.testing.assert_array_equal(found(cache, "shelf", keys), [0, 1, 2, np.nan, np.nan])
    assert np.isnan([found(cache, "other"), found(LabelCache(tmp_path, "g"), "shelf")]).all()


def test_every_column_comes_back_and_a_failed_row_does_not(tmp_path):
    prices = Prices(X, {"a": np.where(X == 1, np.nan, 2 * X)}, X / 10, {"put": Prices(-X)})
    LabelCache(tmp_path, "f").add(0, KEYS, Block(prices, 0.0, ("a",)))
    ((rows, again),) = LabelCache(tmp_path, "f").find(0, KEYS[::-1], ["a"])
    assert rows.tolist() == [0, 1, 2, 4] and again.offered == ("a",)
    for name, column in prices.columns().items():
        np.testing.assert_array_equal(again.prices.columns()[name], column[::-1][rows])
    assert not list(LabelCache(tmp_path, "f").find(0, KEYS, ["b"]))


@given(st.integers(0, 47), st.integers(1, 255), st.integers(1, 23))
def test_a_torn_or_damaged_record_is_the_only_one_lost(tmp_path_factory, place, flip, torn):
    folder = tmp_path_factory.mktemp("cache")
    (cache := LabelCache(folder, "f")).add(0, KEYS[:3], block(X[:3]))
    (path,) = (path for path in folder.glob("*/*/*") if not path.suffix)
    content = bytearray(path.read_bytes()[:-torn])
    content[place] ^= flip
    path.write_bytes(content)
    cache.add(0, KEYS[3:], block(X[3:]))
    np.testing.assert_array_equal(found(cache, 0), np.where(np.isin(X, [place // 24, 2]), np.nan, X))


def test_an_earlier_jobs_prices_are_told_from_this_ones(tmp_path):
    LabelCache(tmp_path, "f").add(0, KEYS[:2], block(X[:2]))
    (cache := LabelCache(tmp_path, "f")).add(0, KEYS[2:], block(X[2:]))
    np.testing.assert_array_equal(found(cache, 0, earlier=True), [0, 1, np.nan, np.nan, np.nan])


def test_an_edit_to_code_that_was_imported_late_empties_it(tmp_path):
    (helper := tmp_path / "helper.py").write_text("a = 1")
    LabelCache(tmp_path, "f").add(0, KEYS, block(X, files={str(helper): sha256(helper)}))
    LabelCache(tmp_path, "f").add(1, KEYS, block(X))
    assert np.isfinite(found(LabelCache(tmp_path, "f"), 0)).all()
    helper.write_text("a = 2")
    assert np.isnan([found(LabelCache(tmp_path, "f"), shelf) for shelf in (0, 1)]).all()
