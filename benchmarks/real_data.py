"""The verdict on public tables: is it steady, and does it find what is planted in their twins?

    python benchmarks/real_data.py steady|twins [numeric|varied] [--first-seed 0] [--only ITEM ...]

steady  Another seed, or 2% fewer rows, should not turn a Fail into a Pass, or the reverse.
twins   A twin should pass, and fail exactly one condition once a violation is planted in it.

It lists each wrong run, then the rates. A table that raises an error is counted and listed.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from public_tables import Table, Twin, entries
from rates import rate


def letters(table, seed=0):
    """The first letters of the verdicts of HOM, REG and CLOS."""
    return "".join(condition.verdict[0] for condition in table.fit(seed).report.conditions.values())


def flipped(a, b):
    """Whether one panel has a Fail, and the other no alarm on any condition that failed."""
    return any(
        "f" in p and all(j not in "fc" for i, j in zip(p, q) if i == "f")
        for p, q in ((a, b), (b, a))
    )


def steady(entry, rng):
    table = Table.load(entry, 3000)
    base = letters(table)
    others = [("Flips with the seed", letters(table, int(rng.integers(1, 1000))))]
    for _ in range(3):
        fewer = table.with_data(table.data.sample(frac=0.98, random_state=rng))
        others.append(("Flips with 2% fewer rows", letters(fewer)))
    for kind, other in others:
        yield kind, flipped(base, other), f"{base} -> {other}"
    yield "Has a Caution and no Fail", "c" in base and "f" not in base, base
    yield "Has a Fail", "f" in base, ""


def twins(entry, rng):
    twin = Twin.of(Table.load(entry, 1500), rng)
    time = twin.table.data.t.to_numpy()
    second, late, foreign = rng.random(len(time)) < 0.35, time > 0.6 * len(time), twin.subgroup(rng)
    found = letters(twin.planted(0))
    yield "Twin is invalid", "f" in found or found.count("c") > 1 or found == "nnn", found
    yield "Twin has any alarm", "f" in found or "c" in found, found
    for kind, condition, shift in (
        ("Misses classes 4 sd apart", 0, 4 * second),
        ("Misses classes 3 sd apart", 0, 3 * second),
        ("Misses a shift of 0.6 sd", 1, 0.6 * late),
        ("Misses a subgroup 7 sd out", 2, 7 * foreign),
        ("Misses a subgroup 5 sd out", 2, 5 * foreign),
    ):
        found = letters(twin.planted(shift))
        yield kind, [k for k, letter in enumerate(found) if letter == "f"] != [condition], found


def attempt(study, entry, seed):
    try:
        runs = list(study(entry, np.random.default_rng(seed)))
    except Exception as error:
        return [(entry["item"], "Raised an error", True, repr(error)[:150])]
    return [(entry["item"], *run) for run in (*runs, ("Raised an error", False, ""))]


def main():
    studies = {study.__name__: study for study in (steady, twins)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("collection", nargs="?", choices=["numeric", "varied"], default="numeric")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", help="names of tables")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    results = Parallel(args.jobs)(
        delayed(attempt)(studies[args.study], entry, args.first_seed + k)
        for k, entry in enumerate(entries(args.collection))
        if not args.only or entry["item"] in args.only
    )
    rows = [row for runs in results for row in runs]
    runs = pd.DataFrame(rows, columns=["item", "kind", "counted", "seen"])
    for run in runs[runs.counted & (runs.seen != "")].itertuples():
        print(f"  {run.item:24}{run.kind:30}{run.seen}")
    print("\n| Runs in which the verdict... | Count | % (se) |\n|---|---|---|")
    for kind, own in runs.groupby("kind", sort=False):
        print(f"| {kind} | {own.counted.sum()} of {len(own)} | {rate(own.counted)} |")


if __name__ == "__main__":
    main()
