"""A down-and-out call by QuantLib's finite-difference engine, as an asymcli pricer."""

import QuantLib as ql

TODAY = ql.Date(4, 1, 2027)
ql.Settings.instance().evaluationDate = TODAY


def down_and_out_call(
    spot: float, strike: float, barrier: float, maturity: float, rate: float, vol: float, grid: int
) -> float:
    if spot <= barrier:
        return 0.0
    # QuantLib's dates are whole days, which would make the price a staircase in maturity. The price depends
    # only on rate · maturity and vol² · maturity, so take exactly one year and scale those two.
    days = ql.Actual365Fixed()
    process = ql.BlackScholesProcess(
        ql.QuoteHandle(ql.SimpleQuote(spot)),
        ql.YieldTermStructureHandle(ql.FlatForward(TODAY, rate * maturity, days)),
        ql.BlackVolTermStructureHandle(
            ql.BlackConstantVol(TODAY, ql.NullCalendar(), vol * maturity**0.5, days)
        ),
    )
    payoff, exercise = ql.PlainVanillaPayoff(ql.Option.Call, strike), ql.EuropeanExercise(TODAY + 365)
    option = ql.BarrierOption(ql.Barrier.DownOut, barrier, 0.0, payoff, exercise)
    option.setPricingEngine(ql.FdBlackScholesBarrierEngine(process, grid, grid, 2))
    return option.NPV()
