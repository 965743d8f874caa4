"""Whether effect() covers the true average effect, and judges it rightly.

    python benchmarks/treatment.py [--reps 200] [--first-seed 0] [--only NAME ...]

Each design has 1,500 rows unless it says otherwise. The confounder a bends both the outcome and the
treatment. A sound design's verdict is wrong if it is invalid; another's unless exactly the violated
condition fails. Violations and learners get a quarter of the runs. A run that raises is wrong.
"""

import argparse
import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from rates import rate
from scipy import special
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from gdpar import effect


@dataclass(frozen=True)
class Design:
    size: object = lambda d, rng: 1.0
    """Each row's effect."""
    truth: float = 1.0
    fails: str = ""
    level: object = lambda d, rng: 0.0
    lean: object = lambda d: 0.0
    """What is added to the treatment's log odds, or to the dose."""
    noise: object = lambda d, rng: rng.normal(size=len(d))
    rows: int = 1500
    dose: bool = False
    arguments: dict = field(default_factory=dict)

    def data(self, rng):
        n, family = self.rows, self.arguments.get("family")
        d = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n), "t": np.arange(n)})
        d = d.assign(
            late=d.t >= 0.6 * n, id=rng.integers(0, 75, n), site=rng.choice(list("pqrst"), n)
        )
        lean = np.sin(2 * d.a) + 0.5 * d.b + self.lean(d)
        d["given"] = lean + rng.normal(size=n) if self.dose else rng.random(n) < special.expit(lean)
        if "unit" in self.arguments:
            d["given"] = (rng.random(75) < 0.5)[d.id]
        base = 2 * np.sin(2 * d.a) + d.b**2 + self.level(d, rng)
        gain = d.given * self.size(d, rng)
        if family == "bernoulli":
            return d.assign(y=rng.random(n) < 0.7 * special.expit(base - 1) + gain)
        if family == "poisson":
            return d.assign(
                y=rng.poisson(3 * special.expit(base - 1) * rng.gamma(3, 1 / 3, n) + gain)
            )
        return d.assign(y=base + gain + self.noise(d, rng))

    def fit(self, seed):
        data = self.data(np.random.default_rng([seed, 7]))
        arguments = {"treatment": "given", "time": "t", "seed": seed} | self.arguments
        return effect("y ~ s(a) + s(b) + site", data, **arguments)


def a_break(d, rng):
    return 3.0 * d.late


FORESTS = tuple(
    kind(60, min_samples_leaf=leaf, max_features=0.6)
    for kind, leaf in ((RandomForestRegressor, 3), (RandomForestClassifier, 15))
)
DESIGNS = {
    "a constant effect": Design(),
    "300 rows": Design(rows=300),
    "a dose": Design(dose=True),
    "a rare treatment": Design(lean=lambda d: -2.5),
    "skewed, unequal noise": Design(
        noise=lambda d, r: (r.exponential(size=len(d)) - 1) * np.exp(d.b / 2 + d.given / 2)
    ),
    "an effect that varies with a covariate": Design(lambda d, r: 1 + 0.5 * np.tanh(d.b)),
    "a yes/no outcome": Design(lambda d, r: 0.2, 0.2, arguments={"family": "bernoulli"}),
    "counts": Design(arguments={"family": "poisson"}),
    "75 randomised clusters": Design(
        level=lambda d, r: r.normal(size=75)[d.id], arguments={"unit": "id"}
    ),
    "the level breaks": Design(level=a_break),
    "the level and the treatment break": Design(level=a_break, lean=lambda d: 1.5 * d.late - 0.6),
    "the level and the dose break": Design(level=a_break, lean=lambda d: 1.0 * d.late, dose=True),
    "the level wanders": Design(level=lambda d, r: r.normal(0, 0.1, len(d)).cumsum()),
    "classes in both arms": Design(level=lambda d, r: 4.0 * (r.random(len(d)) < 0.4)),
    "forests": Design(arguments={"learner": FORESTS}),
    "the effect ends": Design(lambda d, r: 1.0 * ~d.late, 0.6, "REG"),
    "the effect fades": Design(lambda d, r: 2 - 2 * d.t / len(d), 1.0, "REG"),
    "a dose's effect ends": Design(lambda d, r: 1.0 * ~d.late, 0.6, "REG", dose=True),
    "30% respond": Design(lambda d, r: 4.0 * (r.random(len(d)) < 0.3), 1.2, "HOM"),
    "30% respond to a dose": Design(
        lambda d, r: 3.0 * (r.random(len(d)) < 0.3), 0.9, "HOM", dose=True
    ),
    "one site in five carries it": Design(lambda d, r: 2.0 * (d.site == "q"), 0.4, "CLOS"),
    "a tenth carries it": Design(lambda d, r: 5.0 * (d.a > 1.2816), 0.5, "CLOS"),
}


def run(name, seed):
    """Whether the interval covers, the verdict is wrong, anything alarms, and the run raised."""
    warnings.simplefilter("ignore")
    design = DESIGNS[name]
    try:
        found = design.fit(seed)
    except Exception:
        return False, True, True, True
    row, checks = found.theta_ref.iloc[0], found.report.checks
    failed = [name for name, check in checks.items() if check.verdict == "fail"]
    wrong = failed != [design.fails] if design.fails else found.report.verdict == "invalid"
    alarmed = any(check.alarmed for check in checks.values())
    return row.lower <= design.truth <= row.upper, wrong, alarmed, False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reps", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+")
    args = parser.parse_args()
    print(
        "| Design | Violates | Covers | Wrong verdict | Any alarm | Raised |\n" + "|---" * 6 + "|"
    )
    for name in args.only or DESIGNS:
        design = DESIGNS[name]
        reps = args.reps // (4 if design.fails or "learner" in design.arguments else 1)
        seeds = range(args.first_seed, args.first_seed + reps)
        *flags, raised = zip(*Parallel(2)(delayed(run)(name, seed) for seed in seeds))
        cells = [name, design.fails, *map(rate, flags), str(sum(raised))]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
