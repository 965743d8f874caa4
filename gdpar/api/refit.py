"""The `Refit`: a whole model with a reference for each population."""

# Otherwise inspect.signature would evaluate the names that only a type checker imports.
from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from gdpar.api.analysis import Analysis, GroupAnalysis, analyse
from gdpar.api.refitted import AS_ONE, WHOLE, Part, Refitted, joint_of, pooled_references
from gdpar.api.remedy import from_the_panel, outcome_of, remedied
from gdpar.api.report import Report
from gdpar.api.routing import predict_by_population
from gdpar.core.threads import one_thread
from gdpar.estimation.fitted import estimate
from gdpar.estimation.predict import Interval, Mean
from gdpar.remedies.division import given_labels
from gdpar.remedies.improvement import improved, improvement_in_words
from gdpar.remedies.partition import Partition
from gdpar.remedies.trials import table_for
from gdpar.render.refit import refit_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gdpar.api.monitor import Monitor
    from gdpar.storage.schema import SavedRefit

type Wrap[FitT] = Callable[[dict[Any, Part]], dict[Any, FitT]]
"""Makes a `Fit` of each part. That class builds on this one, so it passes the function in."""


class Refit[FitT]:
    """Printing it shows what was done, the references before and after, and the fresh panel."""

    def __init__(
        self, refitted: Refitted, summary: str, before_after: pd.DataFrame, wrap: Wrap[FitT]
    ) -> None:
        self._refitted, self._wrap = refitted, wrap
        self.summary = summary
        self.before_after = before_after
        """The mean's reference for all rows, then for each population, with what each describes."""
        self.report = refitted.report

    @classmethod
    def undivided(cls, fit: Analysis, wrap: Wrap[FitT]) -> Refit[FitT]:
        partition = Partition(fit.fitted.spec, fit.fitted.table)
        return cls(Refitted(partition, {WHOLE: fit}, fit.report), "", pooled_references(fit), wrap)

    @classmethod
    def by(cls, fit: Analysis, by: Any, share: bool, wrap: Wrap[FitT]) -> Refit[FitT]:
        labels = given_labels(by, fit.fitted.table)
        partition = Partition(fit.fitted.spec, fit.fitted.table, labels, share, labels)
        return cls.undivided(fit, wrap)._after(Refitted.of(partition, fit))

    def _after(self, refitted: Refitted, steps: str = "", outcome: str = "") -> Refit[FitT]:
        refitted = replace(refitted, partition=refitted.partition.with_gate())
        pooled = self.before_after[self.before_after.describes == AS_ONE]
        said = " ".join(filter(None, (steps, refitted.account, outcome)))
        return Refit(refitted, said, pd.concat([pooled, refitted.references()]), self._wrap)

    @cached_property
    def _fits(self) -> dict[Any, FitT]:
        return self._wrap(self._refitted.parts)

    @property
    def fits(self) -> dict[Any, FitT]:
        """By label. Empty where there was nothing to remedy."""
        return self._fits if set(self.before_after.describes) != {AS_ONE} else {}

    @cached_property
    def labels(self) -> pd.Series | None:
        """Each row's label, on the user's index."""
        table, labels = self._refitted.partition.table, self._refitted.partition.labels
        if labels is None:
            return None
        return table.series(pd.Categorical.from_codes(labels.codes, labels.labels), labels.name)

    @property
    def formula(self) -> str | list[str]:
        return self._refitted.partition.spec.formula

    @property
    def family(self) -> str | list[str]:
        return self._refitted.partition.spec.family

    def predict(
        self,
        new: Any,
        interval: Interval | None = None,
        level: float = 0.95,
        mean: Mean = "typical",
    ) -> pd.DataFrame:
        """As `Fit.predict`. A row's time gives its regime, and your own label its population. Its
        class is unknown, so the classes are mixed by their chances at its covariates."""
        return predict_by_population(self._refitted, self._fits, new, interval, level, mean)

    def remedy(self, subgroup: Literal["apart", "drop"] = "apart") -> Refit[FitT]:
        """Remedy what this panel still shows."""
        known = replace(self._refitted, report=self.report)
        if (stage := remedied(known, subgroup)) is None:
            alarmed = any(check.alarmed for check in self.report.checks.values())
            why = "the alarm marks out no rows" if alarmed else "no condition raised an alarm"
            summary = f"{self.summary} Nothing to remedy: {why}.".strip()
            return Refit(known, summary, self.before_after, self._wrap)
        result = self._after(stage.refitted, stage.account, outcome_of(stage.refitted.report))
        first = known.analyses[0]
        plain = first.fitted.table.group is None and len(first.fitted.coordinates) == 1
        if plain and known.partition.labels is None and len(stage.conditions) == 1:
            from_the_panel(
                result.before_after, replace(first, report=self.report), *stage.conditions
            )
        return result

    def improve(self) -> Refit[FitT]:
        """The same populations, with the fixes that make them predict held-out rows better."""
        known = self._refitted
        spec, gain = improved([own.fitted for own in known.analyses])
        partition = replace(
            known.partition, spec=spec, table=table_for(spec, known.partition.table)
        )
        # Another family may put the references on another scale, so the pooled one is fitted again.
        pooled = analyse(spec, partition.table, exploratory=True)
        summary = improvement_in_words(spec, gain)
        return Refit.undivided(pooled, self._wrap)._after(Refitted.of(partition, pooled), summary)

    def monitor(self, alpha: float | None = None) -> Monitor:
        """Watch arriving rows for a change from the latest regime. Classes are watched together, so
        a change in their mix counts too."""
        from gdpar.api.monitor import Monitor

        partition = self._refitted.partition
        if partition.labels is None:
            return Monitor.of(self._refitted.analyses[0].fitted, self.report, alpha)
        with one_thread():
            fitted = estimate(
                partition.shared_spec if partition.given else partition.spec,
                partition.grouped(partition.given),
            )
        return Monitor.of(fitted, self.report, alpha, cuts=partition.cuts)

    def plot(self, which: str = "overview") -> Figure:
        """A Matplotlib figure, as `report.plot` gives it."""
        return self.report.plot(which)

    def save(self, path: str | PathLike[str]) -> None:
        """Write all its fits and reports to one file, which `gdpar.load` reopens."""
        from gdpar import storage

        known = self._refitted
        analyses = known.analyses
        parts = [
            (
                name,
                analyses.index(joint_of(own)),
                own.codes if isinstance(own, GroupAnalysis) else None,
            )
            for name, own in known.parts.items()
        ]
        fits = [storage.contents_of(own.fitted, own.report, own.timings) for own in analyses]
        partition = known.partition.without_the_rest()
        storage.write(
            path,
            storage.SavedRefit(
                partition, fits, parts, self.report, self.summary, self.before_after
            ),
        )

    @classmethod
    def loaded(cls, saved: SavedRefit, fits: list[Analysis], wrap: Wrap[FitT]) -> Refit[FitT]:
        parts: dict[Any, Part] = {
            name: fits[at] if codes is None else GroupAnalysis(fits[at], name, codes)
            for name, at, codes in saved.parts
        }
        refitted = Refitted(saved.partition, parts, Report.of(saved.panel))
        return cls(refitted, saved.summary, saved.before_after, wrap)

    def __repr__(self) -> str:
        return refit_text(self.summary, self.before_after, self.report)
