"""One simulated data set, judged against its known truth."""

from dataclasses import dataclass

import further_scenarios
import grouped_scenarios
import numpy as np
import pandas as pd
import scenarios
from sklearn.metrics import adjusted_rand_score

from gdpar import gdpar

SCENARIOS = scenarios.SCENARIOS | further_scenarios.SCENARIOS | grouped_scenarios.SCENARIOS
CONDITIONS = ("HOM", "REG", "CLOS")


@dataclass
class Run:
    wrong: bool = True
    """Without a violation: invalid, or a testable condition untested. With one: anything but a
    Fail of exactly the violated conditions."""
    alarmed: bool = True
    agreement: float = np.nan
    """The adjusted Rand index of the found classes, regimes or subgroup against the true ones."""
    text: str = ""
    raised: bool = False


def violated(kind):
    return set(kind.split("+")) & set(CONDITIONS)


def make_case(name, seed):
    return SCENARIOS[name][1](np.random.default_rng(seed))


def fit_case(case, seed, **settings):
    return gdpar(case.formula, case.data, family=case.family, seed=seed, **case.options, **settings)


def judge(kind, case, seed, **settings):
    try:
        report = fit_case(case, seed, **settings).report
    except Exception as error:
        return Run(text=repr(error)[:200], raised=True)
    verdicts = {name: condition.verdict for name, condition in report.conditions.items()}
    text = " ".join(f"{name}={verdict}" for name, verdict in verdicts.items())
    alarmed = any(condition.alarmed for condition in report.conditions.values())
    if not violated(kind):
        # Levels of yes and no, or of a scale, can show classes only among random effects.
        random = "|" in case.formula or ("unit" in case.options and "C(id)" not in case.formula)
        blind = {"HOM"} if case.family in ("bernoulli", "ordinal") and not random else set()
        untested = {name for name, verdict in verdicts.items() if verdict == "not_assessed"} - blind
        return Run(report.verdict == "invalid" or bool(untested), alarmed, text=text)
    if {name for name, verdict in verdicts.items() if verdict == "fail"} != violated(kind):
        return Run(alarmed=alarmed, text=text)
    if case.truth is None:
        return Run(False, text=text)
    if report.conditions[kind].labels is None:
        return Run(False, agreement=0.0, text=text)
    found = pd.factorize(report.conditions[kind].labels.reindex(case.data.index))[0]
    if kind == "REG":  # recurring states share their labels
        starts = [each.time for each in report.reg.breaks]
        found = np.searchsorted(starts, case.data[case.options["time"]], "right")
    return Run(False, True, adjusted_rand_score(np.asarray(case.truth), found), text)
