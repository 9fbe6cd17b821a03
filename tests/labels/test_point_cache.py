import numpy as np

from asymcli.core.box import point_hashes
from asymcli.labels.cache import PointCache
from asymcli.system.files import sha256

X = np.arange(5.0)
KEYS = point_hashes({"a": X, "b": -X})


def test_values_are_found_by_point_shelf_and_pricer(tmp_path):
    PointCache(tmp_path, "f").add("shelf", KEYS[:3], X[:3], {})
    cache = PointCache(tmp_path, "f")
    np.testing.assert_array_equal(
        cache.find("shelf", point_hashes({"b": -X, "a": X})), [0, 1, 2, np.nan, np.nan]
    )
    assert np.isnan([cache.find("other", KEYS), PointCache(tmp_path, "g").find("shelf", KEYS)]).all()


def test_a_torn_or_damaged_record_is_the_only_one_lost(tmp_path):
    cache = PointCache(tmp_path, "f")
    cache.add(0, KEYS[:3], X[:3], {})
    (path,) = tmp_path.glob("*/*")
    content = bytearray(path.read_bytes()[:-5])
    content[10] ^= 1
    path.write_bytes(content)
    cache.add(0, KEYS[3:], X[3:], {})
    np.testing.assert_array_equal(cache.find(0, KEYS), [np.nan, 1, np.nan, 3, 4])


def test_an_edit_to_code_that_was_imported_late_empties_it(tmp_path):
    (helper := tmp_path / "helper.py").write_text("a = 1")
    PointCache(tmp_path, "f").add(0, KEYS, X, {str(helper): sha256(helper)})
    assert np.isfinite(PointCache(tmp_path, "f").find(0, KEYS)).all()
    helper.write_text("a = 2")
    assert np.isnan(PointCache(tmp_path, "f").find(0, KEYS)).all()
