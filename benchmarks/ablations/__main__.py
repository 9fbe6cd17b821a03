"""`python -m benchmarks.ablations STUDY [NAME ...]` takes out each mechanism whose name contains a NAME.

A figure is the geometric mean, over products, of the result without the mechanism over that with it, and then
on how many it rose or fell by 5%. The first row changes only the seed.
"""

import sys
from contextlib import nullcontext
from functools import cache, partial

import numpy as np

from benchmarks.ablations import evidence, fitting
from benchmarks.harness import publish


def main(study: str, *names: str) -> None:
    measure, figures, mechanisms = (fitting.STUDIES | evidence.STUDIES)[study]
    whole, rows = cache(partial(measure, seed=0)), []
    by_chance = {"nothing: another seed": (next(iter(mechanisms.values()))[0], nullcontext)}
    for name, (cases, removed) in (by_chance | mechanisms).items():
        if not names or any(each in name for each in names):
            usual = list(map(whole, cases))
            with removed():
                logs = np.log([measure(case, int(removed is nullcontext)) for case in cases]) - np.log(usual)
            cells = (
                f"{np.exp(x.mean()):.2f}; {np.sum(x > 0.05)} up, {np.sum(x < -0.05)} down" for x in logs.T
            )
            families = ", ".join(dict.fromkeys(family for family, _ in cases))
            rows.append([name, f"{len(cases)}: {families}", *cells])
            print(rows[-1], np.exp(logs[:, 0]).round(2).tolist(), flush=True)
    publish("part" if names else f"ablations-{study}", ["without", "products", *figures], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
