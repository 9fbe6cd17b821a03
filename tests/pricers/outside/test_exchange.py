import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asymcli.core.box import Box
from asymcli.core.errors import InputError
from asymcli.pricers.outside.exchange import Exchange, Waiting
from asymcli.pricers.outside.external import External

BOX = Box({"spot": (80.0, 120.0), "vol": (0.1, 0.4)}, {"strike": 100.0})


def points_of(seed, count=12):
    rng = np.random.default_rng(seed)
    return BOX.filled({name: rng.uniform(*ends, count) for name, ends in BOX.sampled.items()})


def truth(points):
    return np.asarray(points["spot"] ** 2 * points["vol"] - points["strike"])


class Desk:
    """Each step opens the exchange anew, as a resumed run does."""

    def __init__(self, folder, **settings):
        self.folder, self.pricer = Path(folder), External(**settings)

    def exchange(self):
        return Exchange(self.folder / "requests", self.pricer.rounds, self.pricer.outputs)

    def prices(self, points, derivatives=()):
        (exchange := self.exchange()).wait()
        prices = self.pricer.through(exchange).engine(BOX).run(points, None, derivatives).prices
        exchange.send()
        return prices

    def asked(self, points, derivatives=()):
        with pytest.raises(Waiting) as waiting:
            self.prices(points, derivatives)
        table = pd.read_csv(waiting.value.request)
        assert len(table) == waiting.value.pending
        return table.assign(price=truth(table))

    def answer(self, table, **options):
        table.to_csv(path := self.folder / "prices.csv", index=False, **options)
        self.exchange().receive(path)


@settings(max_examples=10)
@given(st.permutations(range(12)), st.sets(st.integers(1, 11), max_size=3))
def test_answers_come_in_any_order_and_parts_and_cost_one_request(order, cuts):
    with tempfile.TemporaryDirectory() as folder:
        desk, points = Desk(folder), points_of(0)
        table = desk.asked(points)
        assert list(table) == ["id", "spot", "vol", "strike", "price"]
        pending = set(table.id)
        for part in np.split(np.array(order), sorted(cuts)):
            assert set(desk.asked(points).id) == pending
            desk.answer(table.iloc[part][["price", "id"]])
            pending -= set(table.id[part])
        assert desk.prices(points).price == pytest.approx(truth(points), rel=1e-14)
        assert len(desk.exchange().requests) == 1


def test_a_spreadsheet_may_save_the_answer_over_the_request(tmp_path):
    desk, points = Desk(tmp_path), points_of(0)
    table = desk.asked(points).round({"spot": 2, "vol": 4}).rename(columns=str.title).astype(object)
    table.loc[:1, "Price"] = "#N/A", None
    request = tmp_path / "requests" / "1.csv"
    table[:6].map(lambda cell: str(cell or "").replace(".", ",")).to_csv(
        request, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    )
    desk.exchange().receive(request)
    book = openpyxl.Workbook()
    for row in [["Overnight run"], list(table), *table[6:].to_numpy().tolist()]:
        book.active.append(row)
    book.save(tmp_path / "prices.xlsx")
    desk.exchange().receive(tmp_path / "prices.xlsx")
    assert desk.prices(points).price == pytest.approx([np.nan, np.nan, *truth(points)[2:]], nan_ok=True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda now, before, other: before, "row 2: id .* is from request 1, which is answered"),
        (lambda now, before, other: pd.concat([now, before]), "row 14: id .* is from request 1"),
        (lambda now, before, other: other, "row 2: id .* was not asked for"),
        (lambda now, before, other: now.assign(id=range(12)), "id 0 was not asked for"),
        (lambda now, before, other: other.assign(id=now.id), "these are prices of other points"),
        (lambda now, before, other: now.assign(vol=now.vol.round(1)), "these are prices of other points"),
        (lambda now, before, other: pd.concat([now, now.assign(price=1.0)]), "two different prices"),
        (lambda now, before, other: now.assign(price="soon"), "row 2, column 'price': 'soon' is not a"),
        (lambda now, before, other: now.assign(price=np.nan), "none of its 12 rows has a price"),
        (lambda now, before, other: now.drop(columns="id"), "has no column 'id'"),
        (lambda now, before, other: now.drop(columns="std"), "no values of 'std', which earlier answers had"),
        (lambda now, before, other: now.assign(std=-1.0), "cannot be negative"),
        (lambda now, before, other: now.assign(d_sopt=1.0), "'d_sopt' is no output's derivative"),
    ],
)
def test_a_wrong_answer_is_an_error_and_loses_nothing(spoil, message, tmp_path):
    desk = Desk(tmp_path)
    (tmp_path / "other").mkdir()
    desk.answer(before := desk.asked(points_of(0)).assign(std=0.1))
    now, other = (
        each.asked(points_of(n)).assign(std=0.1) for n, each in enumerate([desk, Desk(tmp_path / "other")], 1)
    )
    desk.answer(now[:3])
    with pytest.raises(InputError, match=message):
        desk.answer(spoil(now, before, other))
    assert list(desk.asked(points_of(1)).id) == list(now.id[3:])
    desk.answer(now[3:])
    for seed in (0, 1):
        assert desk.prices(points_of(seed)).price == pytest.approx(truth(points_of(seed)), rel=1e-14)


def test_a_price_may_be_corrected_until_its_request_is_whole(tmp_path):
    desk, points = Desk(tmp_path), points_of(0)
    table = desk.asked(points)
    desk.answer(table[:3].assign(price=[0.0, np.nan, 0.0]))
    for _ in range(2):
        desk.answer(table)
    with pytest.raises(InputError, match="already has another price"):
        desk.answer(table.assign(price=0.0))
    assert desk.prices(points).price == pytest.approx(truth(points), rel=1e-14)


def test_differences_take_one_request_and_share_a_seed(tmp_path):
    desk, points = Desk(tmp_path, seed=True, args={"paths": 1000, "book": "=A1"}), points_of(0)
    points["spot"][0] = 120.0
    table = desk.asked(points, ["spot"])
    assert (len(table), table.seed.nunique(), set(table.paths), set(table.book)) == (36, 12, {1000}, {"'=A1"})
    desk.answer(table)
    slopes = desk.prices(points, ["spot"]).derivatives["spot"]
    assert slopes == pytest.approx(2 * points["spot"] * points["vol"], rel=1e-9)


def test_an_answer_carries_several_outputs(tmp_path):
    desk, points = Desk(tmp_path, outputs=("price", "put")), points_of(0)
    table = desk.asked(points).assign(put=2.0, **{"put.d_spot": 3.0, "put.std": np.nan, "desk": "north"})
    desk.answer(table)
    prices = desk.prices(points)
    assert prices.price == pytest.approx(truth(points)) and prices.others["put"].std is None
    assert (prices.others["put"].derivatives["spot"] == 3.0).all()


def test_only_a_run_can_wait():
    with pytest.raises(InputError, match="only `train` can wait"):
        External().price(points_of(0))
