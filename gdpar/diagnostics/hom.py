"""HOM: are there hidden sub-populations with references of their own?"""

from dataclasses import dataclass, replace

import diptest
import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.plan import Plan
from gdpar.diagnostics.bulk import Bulk
from gdpar.diagnostics.classes import Candidate, find_classes
from gdpar.diagnostics.mixture import Fitter
from gdpar.diagnostics.response import Measured
from gdpar.diagnostics.views import View

DIP_SHARE = 0.2


@dataclass(frozen=True)
class Classes:
    """What the search found among the individuals of one view."""

    view: View
    bulk: Bulk
    """The individuals searched."""
    dip: tuple[float, float]
    best: Candidate
    pvalue: float

    @property
    def size(self) -> float:
        return self.best.separation if self.best.distinct else 0.0


def dip_test(values: Array) -> tuple[float, float]:
    statistic, pvalue = diptest.diptest(values[:: 1 + len(values) // 50_000])
    return float(statistic), float(pvalue)


def search(view: View, plan: Plan, without: Array | None = None) -> Classes:
    """`without` masks individuals, of the view's searched ones, to leave out."""
    bulk, deviations = view.bulk, view.deviations
    if without is not None and without.any():
        rows = np.flatnonzero(~without)
        bulk = bulk.rows(rows).refit()
        deviations = bulk.fit.z
    dip = dip_test(deviations)
    candidates = find_classes(bulk, plan, view.uncertainty, lumpy=dip[1] < 0.05)
    distinct = [candidate for candidate in candidates if candidate.distinct]
    strongest = min(distinct or candidates, key=lambda c: (c.pvalue, -c.gain))
    convincing = [c for c in distinct if c.pvalue <= max(strongest.pvalue, plan.fail_level / 2)]
    best = max(convincing or [strongest], key=lambda candidate: candidate.clarity)
    # The dip's table is for independent rows, and several peaks alone do not make classes.
    peaks = dip[1] / DIP_SHARE if best.inflation < 2 and best.gain > 0 else 1.0
    return Classes(view, bulk, dip, best, min(strongest.pvalue / (1 - DIP_SHARE), peaks, 1.0))


def strongest(found: list[Classes], plan: Plan) -> tuple[Classes, float]:
    """The view with the best case for classes, and its p-value corrected over the views."""
    alarms = [
        classes for classes in found if classes.size and classes.pvalue * len(found) < plan.alpha
    ]
    if alarms:  # p-values this small may have underflowed
        best = max(alarms, key=lambda classes: classes.best.gain)
    else:
        best = min(
            found, key=lambda classes: (not classes.size, classes.pvalue, -classes.best.gain)
        )
    return best, min(best.pvalue * len(found), 1.0)


def within_classes(classes: Classes) -> View:
    """The view after HOM's remedy: each individual is measured from its nearest class."""
    view, mixture = classes.view, classes.best.mixture
    found = Fitter(everyone := view.everyone(classes.bulk)).expect(mixture)
    middle, widths = found.eta[0].mean(axis=0), mixture.dispersion[0, :, 0]
    departures, response = found.eta[0] - middle, everyone.sample.response
    searched = np.flatnonzero(np.isin(view.whole.rows, view.bulk.sample.rows))
    before = None
    for _ in range(3):  # a better mean can move individuals to another class, and so on
        z = [
            response.z(middle + shift, width)
            for shift, width in zip(departures, found.dispersion[0])
        ]
        nearest = np.abs(z).argmin(axis=0)
        if before is not None and np.mean(nearest != before) < 0.003:
            break
        offset = view.whole.response.offset + departures[nearest, np.arange(len(nearest))]
        own = replace(view.whole.response, offset=offset)
        if isinstance(own, Measured):
            own = replace(own, spread=own.spread * widths[nearest] / widths.mean())
        whole = replace(view.whole, response=own)
        bulk = Bulk.start(whole.take(searched), everyone.regimes).mended()
        if not bulk.repairs:
            break
        middle, before = bulk.on(whole).fit.eta, nearest
    return replace(view.with_bulk(bulk), whole=whole)
