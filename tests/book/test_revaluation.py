"""Against the full revaluation, with each trade's P&L in every scenario at hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

from asymcli.book.measures import expected_shortfall, value_at_risk
from asymcli.book.proxy import Moves
from asymcli.book.revaluation import Goal, Revaluation
from benchmarks.risk_features import study

RNG = np.random.default_rng(0)
SPOT = 0.025 * RNG.standard_t(5, 2000)
VOL = 0.05 * RNG.normal(size=2000) - 2 * SPOT
NOISE = RNG.normal(size=2000)


def call(strike, width):
    def price(spot, vol):
        d = (spot - np.log(strike / 100)) / (width * np.exp(vol)) + width * np.exp(vol) / 2
        return 100 * np.exp(spot) * ndtr(d) - strike * ndtr(d - width * np.exp(vol))

    return price(SPOT, VOL) - price(0.0, 0.0)


CALLS = [call(strike, width) for strike in (90, 100, 110) for width in (0.1, 0.25)]


def revalued(trades, quantities=None, moves=(SPOT, VOL), asked=None, **goal):
    quantities = np.ones(len(trades)) if quantities is None else np.array(quantities, float)
    goal = Goal(**{"confidence": 0.99, "tolerance": 1e-3} | goal)

    def revalue(scenarios):
        if asked is not None:
            asked.append(scenarios)
        return [(trade, trades[trade][some]) for trade, some in scenarios.items()]

    columns = [tuple(range(len(moves)))] * len(trades)
    done = Revaluation(dict(enumerate(moves)), len(trades[0]), columns, quantities, revalue, goal)
    done.to_tolerance()
    truth = quantities @ np.array(trades)
    for measure in (value_at_risk, expected_shortfall):
        assert measure(done.pnl, goal.confidence) == pytest.approx(measure(truth, goal.confidence), abs=1e-11)
    assert done.pnl[done.exact] == pytest.approx(truth[done.exact], abs=1e-11)
    assert not done.passed or np.abs(done.pnl - truth).max() <= done.allowed + 1e-12
    return done


def share(done):
    return np.mean([proxy.known[proxy.moves.case] for proxy in done.proxies])


@settings(max_examples=3)
@given(
    st.lists(st.integers(-9, 9), min_size=6, max_size=6), st.sampled_from([0.95, 0.99]), st.integers(0, 99)
)
def test_any_mix_of_calls_passes_with_an_exact_tail(quantities, confidence, seed):
    assert revalued(CALLS, quantities, confidence=confidence, seed=seed).passed


def test_calls_follow_the_tolerance_and_the_quantities():
    loose, usual, tight = (revalued(CALLS, tolerance=tolerance) for tolerance in (1e-2, 1e-3, 1e-5))
    assert share(loose) <= share(usual) < min(share(tight), 0.08)
    large, small = revalued([CALLS[0]] * 2, [1000, 1]).proxies
    assert large.known.sum() > small.known.sum()


@pytest.mark.parametrize("level", np.quantile(SPOT, [0.0001, 0.02, 0.5, 0.9995]))
@pytest.mark.parametrize("kind", ["jump", "knock-out", "kink"])
def test_a_level_that_a_move_crosses_is_found_with_few_calls(kind, level):
    above = level < SPOT
    trade = {
        "jump": CALLS[2] + 0.2 * above,
        "knock-out": (CALLS[3] + 10) * above,
        "kink": 50 * np.abs(SPOT - level),
    }
    done = revalued([CALLS[0], trade[kind]])
    is_all_steps = kind == "knock-out" and above.mean() < 0.1  # which leaves nothing to fit
    assert done.passed and (is_all_steps or done.prices["fitting"] < 0.06 * 2 * len(SPOT))


@pytest.mark.parametrize("number", range(6))
def test_payoffs_that_fix_now_leave_no_pnl_wrong(number):
    _, is_var_wrong, is_pnl_wrong, _ = study(number)
    assert not is_var_wrong and not is_pnl_wrong


@pytest.mark.parametrize("low", np.arange(0.05, 0.9, 0.12))
def test_a_narrow_range_is_met_whatever_the_check_draws(low):
    spot = SPOT[:300]
    pays = (np.quantile(spot, low) <= spot) & (spot <= np.quantile(spot, low + 0.051))
    moves = Moves([spot, VOL[:300]], np.zeros(300, bool))
    assert pays[moves.scenario[moves.first_cases]].any()


def test_a_second_condition_that_rarely_bites_still_reaches_the_tail():
    pays = (SPOT > 0) & (np.quantile(NOISE[SPOT > 0], 0.003) < NOISE)
    rebate = np.where(SPOT > 0, 50.0 * pays - 50.0, -45.0) + 0.1 * CALLS[0]
    revalued([rebate], moves=(SPOT, VOL, NOISE))


def test_a_flat_trade_is_not_believed_on_its_first_labels():
    done = revalued([CALLS[0], 0.0 * SPOT])
    assert 0.1 < done.proxies[1].known.mean() < 0.25


@pytest.mark.parametrize(
    "rough", [0.05 * NOISE, 1.0 * (SPOT + 0.3 * VOL > 0.01)], ids=["noise", "slanted jump"]
)
def test_only_a_trade_that_cannot_be_approximated_is_revalued_in_full(rough):
    done = revalued([CALLS[0], CALLS[3] + rough])
    assert done.passed and done.proxies[0].known.mean() < 0.1 and done.proxies[1].known.all()


@pytest.mark.parametrize("tilt", [0.01, 0.05])
@pytest.mark.parametrize("quantile", [0.1, 0.95])
def test_a_jump_that_is_nearly_level_is_not_taken_for_level(tilt, quantile):
    boundary = SPOT + tilt * VOL
    assert revalued([CALLS[3] + (boundary > np.quantile(boundary, quantile))]).passed


def test_checked_scenarios_were_never_priced_before():
    asked = []
    done = revalued(CALLS, asked=asked)
    before = {scenario for step in asked[:-1] for some in step.values() for scenario in some}
    assert len(done.check.scenarios) == 58 and not before & set(done.check.scenarios)
    assert 0 < done.check.max_error == np.abs(done.check.predicted - sum(CALLS)[done.check.scenarios]).max()


def test_a_failed_check_steers_and_a_new_one_decides():
    hidden = np.isin(np.arange(2000), revalued(CALLS).check.scenarios[:1])
    done = revalued([CALLS[0] + hidden, *CALLS[1:]])
    assert done.checks[0].max_error > done.allowed and done.passed
    assert not set(done.check.scenarios) & set(done.checks[0].scenarios)


def test_a_cap_on_calls_fails_the_verdict_and_keeps_the_tail_exact():
    done = revalued([CALLS[0] + 0.05 * NOISE], max_calls=40)
    assert not done.passed and share(done) < 0.2


def test_equal_moves_are_priced_once_and_few_scenarios_all():
    steps = np.round(SPOT, 2)
    assert revalued([np.exp(9 * steps)], moves=[steps, 0 * steps]).prices["fitting"] <= len(set(steps))
    few = revalued([CALLS[0][:7]], moves=[SPOT[:7], VOL[:7]], confidence=0.8)
    assert few.exact.all() and few.check.summary()["scenarios"] == 0


def test_a_perfect_hedge_has_no_tolerance_and_so_is_exact():
    assert revalued([CALLS[0][:300]] * 2, [1, -1], (SPOT[:300], VOL[:300])).exact.all()


def test_twenty_moves_that_go_together():
    rng = np.random.default_rng(1)
    moves = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 2000)) + 0.2 * rng.normal(size=(20, 2000))
    done = revalued([np.exp(weights @ moves) for weights in rng.normal(0, 0.003, (3, 20))], moves=list(moves))
    assert done.passed and share(done) < 0.1
