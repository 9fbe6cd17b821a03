"""What `risk` and `exposure` ask of a function: that it repeats itself, and that its cache is not stale."""

from collections.abc import Iterable, Sequence

import numpy as np

from asymcli.core.box import Column
from asymcli.core.errors import InputError, StaleLabels
from asymcli.labels.oracle import Answer, Oracle, Request
from asymcli.pricers.engine import Block, Prices
from asymcli.system.progress import Advance

_RTOL, _ATOL = 1e-7, 1e-12  # what the order of a sum may change, even in float32


def priced_twice(oracle: Oracle, requests: Sequence[Request], advance: Advance) -> Column:
    """The price at each request's one point, made afresh and twice. A cache that holds another is emptied.

    Both calls go to one worker, as a generator seeded at import would give each worker the same first draw.
    """
    if not oracle.engine.pricer.opaque:
        return np.ravel([each.price for each in oracle.evaluate(requests, advance)])
    doubled = (request.take(np.zeros(2, int)) for request in requests)
    both = [
        each.prices.price for each in oracle.complete(((r, Answer(r)) for r in doubled), advance, whole=True)
    ]
    for request, (first, second) in zip(requests, both, strict=True):
        if not np.isclose(second, first, _RTOL, _ATOL):
            assert request.describe
            raise InputError(
                f"{request.describe(0)}: the function gave {first:.10g} and then {second:.10g} at one point, "
                "and such noise would pass for risk. Give it a parameter `seed`, and draw from "
                "`np.random.default_rng(seed)` alone"
            )
        stored = oracle.recall(request)
        if oracle.cache and not np.isclose(stored.prices.price[0], first, _RTOL, _ATOL):
            if not stored.missing[0]:
                oracle.forget()
            oracle.cache.add(request.shelf, stored.keys, Block(Prices(np.array([first])), 0.0))
    return np.array([first for first, _ in both])


def confirm(oracle: Oracle, requests: Iterable[Request]) -> None:
    """Price afresh those of these points whose price an earlier job made, and start again if one differs."""
    known, most = [], 0
    for request in requests:
        stored = oracle.recall(request, earlier=True)
        rows = np.unique(stored.keys, return_index=True)[1]
        known.append((request.take(rows), Prices(stored.prices.price[rows])))
        most = max(most, len(rows))
    if not oracle.confirms(known, most):
        oracle.forget()
        raise StaleLabels("the function's prices changed while the job ran")
