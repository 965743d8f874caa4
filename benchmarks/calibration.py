"""How often the verdict is wrong: gdpar, the literal rules and the peer stack on the same data.

    python benchmarks/calibration.py [--reps 200] [--first-seed 0] [--only HOM plain ...]
                                     [--path vcm] [--peer-reps 20] [--jobs 2]

It prints a Markdown table. The literal rules and the peer stack, which needs hyppo, run on the
first `--peer-reps` data sets. A run that raises counts as wrong. The runs go through joblib, so
`joblib.parallel_config(backend="dask")` around `study` spreads them over a cluster.
"""

import argparse

import numpy as np
from joblib import Parallel, delayed
from judging import SCENARIOS, judge, make_case, violated
from rates import rate

from gdpar import Plan

LARGE = 5_000  # the peer stack is quadratic in rows


def own_run(name, seed, **settings):
    return judge(SCENARIOS[name][0], make_case(name, seed), seed, **settings)


def peer_is_wrong(name, seed):
    import peer_stack

    case = make_case(name, seed)
    if not peer_stack.covers(case) or "offset" in case.formula or len(case.data) > LARGE / 2:
        return None
    return peer_stack.failed_conditions(case, seed) != violated(SCENARIOS[name][0])


def study(names, seeds, path="vcm", peer_reps=0, jobs=2):
    print("| Kind | Scenario | Rows | Wrong, % (se) | Any alarm, % | Agreement | Literal | Peers |")
    print("|---" * 8 + "|")
    totals, raised, few = {}, 0, seeds[:peer_reps]
    with Parallel(jobs) as parallel:
        for name in names:
            kind, rows = SCENARIOS[name][0], len(make_case(name, 0).data)
            runs = parallel(delayed(own_run)(name, seed, path=path) for seed in seeds)
            literal = parallel(delayed(own_run)(name, s, plan=Plan(rules="literal")) for s in few)
            peers = parallel(delayed(peer_is_wrong)(name, seed) for seed in few)
            flags = [
                [r.wrong for r in runs],
                [r.wrong for r in literal],
                peers * (None not in peers),
            ]
            for total, own in zip(totals.setdefault(kind, [[], [], []]), flags):
                total += own
            raised += sum(run.raised for run in runs)
            agreement = [run.agreement for run in runs if not np.isnan(run.agreement)]
            wrong, *others = (rate(own) if own else "" for own in flags)
            alarmed = "" if violated(kind) else f"{100 * np.mean([r.alarmed for r in runs]):.0f}"
            agreed = f"{np.median(agreement):.2f}" if agreement else ""
            cells = [kind, name.replace("_", " "), f"{rows:,}", wrong, alarmed, agreed, *others]
            print("| " + " | ".join(cells) + " |", flush=True)
    print("\n| Kind | gdpar | Literal rules | Peer stack |\n|---|---|---|---|")
    for kind, flags in totals.items():
        print(f"| {kind} | " + " | ".join(rate(own) if own else "" for own in flags) + " |")
    print(f"\n{raised} of {len(names) * len(seeds):,} runs raised an error.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", help="scenario names or kinds")
    parser.add_argument("--path", default="vcm")
    parser.add_argument("--peer-reps", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    names = [n for n, (kind, _) in SCENARIOS.items() if not args.only or {n, kind} & {*args.only}]
    kinds = list(dict.fromkeys(kind for kind, _ in SCENARIOS.values()))
    names.sort(key=lambda name: kinds.index(SCENARIOS[name][0]))
    seeds = range(args.first_seed, args.first_seed + args.reps)
    study(names, seeds, args.path, args.peer_reps, args.jobs)


if __name__ == "__main__":
    main()
