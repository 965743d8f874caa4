"""`gdpar()` and the `Fit` that it returns, of all rows or of one group."""

# Otherwise inspect.signature would evaluate the names that only a type checker imports.
from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from os import PathLike
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from gdpar.api.analysis import Analysis, GroupAnalysis, analyse, report_on
from gdpar.api.refit import Refit
from gdpar.api.refitted import Part
from gdpar.api.report import Report
from gdpar.core.plan import Plan, checked_plan
from gdpar.core.records import Note
from gdpar.core.settings import Settings
from gdpar.core.table import WeightKind, as_frame
from gdpar.core.threads import one_thread
from gdpar.estimation import figures, tables
from gdpar.estimation.predict import Interval, Mean, limits_of, predict
from gdpar.estimation.random_effects import random_groupings, variance_components
from gdpar.estimation.spec import Spec
from gdpar.remedies.improvement import improved, improvement_in_words
from gdpar.remedies.trials import table_for
from gdpar.render.summary import summary_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gdpar.api.comparison import Comparison
    from gdpar.api.monitor import Monitor
    from gdpar.remedies.conformal import HeldOutScores
    from gdpar.remedies.contrast import ThinnedContrast


def gdpar(
    formula: str | Sequence[str],
    data: Any,
    *,
    family: str | Sequence[str] = "gaussian",
    path: str = "vcm",
    time: Any = None,
    unit: Any = None,
    group: Any = None,
    weights: Any = None,
    weight_kind: WeightKind | None = None,
    plan: Plan | None = None,
    seed: int = 0,
    options: Settings | None = None,
    n_jobs: int = 1,
    errors: Literal["robust", "model"] = "robust",
) -> Fit:
    """Fit theta_i = theta_ref + Delta(x_i, theta_ref), and test whether theta_ref means anything.

    Args:
        formula: Such as "y ~ s(age) + dose". A list adds formulas for further parameters
            ("sigma ~ z") or further outcomes.
        data: A pandas or Polars frame, or an Arrow table. It is never changed.
        family: The outcome's distribution; with several outcomes, one name or one for each.
        path: "vcm" (splines), "bayes" (PyMC) or "hyper" (torch).
        time: The column that orders the rows. Without it REG is not assessed. False says that the
            rows were collected at once, so that REG does not apply.
        unit: The column that names the individual, where individuals have several rows.
        group: A column, or labels aligned with the rows: one reference and panel for each.
        weights: A column, or numbers aligned with the rows.
        weight_kind: "precision" (a row's variance is divided by its weight), "frequency" (a row
            stands for that many) or "sampling" (the reciprocal of its chance of being drawn). By
            default, whole weights on a discrete outcome are frequencies, and all others precisions.
        plan: The battery's settings.
        seed: Fixes everything random.
        options: The path's own settings. Another path ignores them.
        n_jobs: joblib workers for the panels of groups and for refits.
        errors: "robust" allows for unequal variance, and for dependence within `unit` and over
            `time`. "model" takes the family at its word.
    """
    started = perf_counter()
    spec = Spec.of(formula, family, path, options, checked_plan(plan, seed), seed, n_jobs, errors)
    table = spec.table(data, time, unit, group, weights, weight_kind)
    return Fit(analyse(spec, table, started=started))


def load(path: str | PathLike[str]) -> Any:
    """Reopen the `Fit`, `Refit` or `Monitor` that was saved. No code in the file is ever run."""
    from gdpar import storage
    from gdpar.api.monitor import Monitor

    saved, fits = storage.load(path)
    if isinstance(saved, storage.Contents) and saved.watch is not None:
        return Monitor(fits[0], saved.panel, saved.watch)
    found = [Analysis(fit, Report.of(own.panel), own.timings) for fit, own in zip(fits, saved.fits)]
    return (
        Fit(*found) if isinstance(saved, storage.Contents) else Refit.loaded(saved, found, _as_fits)
    )


def compare(fit_a: Fit, fit_b: Fit, folds: int = 5) -> Comparison:
    """Whether the more flexible of two fits to the same rows found real structure."""
    from gdpar.api.comparison import Comparison
    from gdpar.estimation.comparison import compare_fitted

    return Comparison(**dict(compare_fitted(fit_a._fitted, fit_b._fitted, folds)))


class Fit:
    """A fitted model with its `report`."""

    def __init__(self, analysis: Analysis) -> None:
        self._fitted = analysis.fitted
        self.report = analysis.report
        self.timings = analysis.timings

    @property
    def _analysis(self) -> Analysis:
        """With the present report, which the user may have replaced by an overridden one."""
        return Analysis(self._fitted, self.report, self.timings)

    @property
    def formula(self) -> str | list[str]:
        return self._fitted.spec.formula

    @property
    def family(self) -> str | list[str]:
        return self._fitted.spec.family

    @cached_property
    def theta_ref(self) -> pd.DataFrame:
        """The population's mean parameter on the link scale, by coordinate (and group)."""
        return tables.theta_ref(self._fitted)

    @cached_property
    def theta(self) -> pd.DataFrame:
        """Each row's parameter, `theta_ref + delta`, without offsets or its own deviation."""
        return tables.theta(self._fitted)

    @cached_property
    def delta(self) -> pd.DataFrame:
        """The part of each row's parameter that its covariates explain."""
        return tables.delta(self._fitted)

    @cached_property
    def deviation(self) -> pd.DataFrame:
        """Each unit's random effect or, without units, each row's quantile residual."""
        return tables.deviation(self._fitted)

    @cached_property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """By grouping, each level's intercept and slopes, less the population's."""
        return {own.name: own.frame for own in random_groupings(self._fitted)}

    @cached_property
    def variance_components(self) -> pd.DataFrame:
        """The sd of each random effect, its correlations, and whether it lies on the boundary."""
        return variance_components(self._fitted)

    @cached_property
    def coef(self) -> pd.DataFrame:
        """Coefficients by term, in the data's own units."""
        return tables.coef(self._fitted)

    @cached_property
    def ratios(self) -> pd.DataFrame:
        """Coefficients under a log or logit link, as factors on the parameter or on its odds."""
        return tables.ratios(self._fitted)

    @cached_property
    def terms(self) -> pd.DataFrame:
        """Each term's effective degrees of freedom, and a joint test of its coefficients."""
        with one_thread():
            return figures.terms(self._fitted)

    @cached_property
    def loglik(self) -> float:
        """The log likelihood, with any random effects integrated out."""
        return sum(map(figures.loglik, self._fitted.outcomes))

    @cached_property
    def aic(self) -> float:
        """It counts a smooth's effective degrees of freedom, each constant, and each variance."""
        with one_thread():
            return sum(map(figures.aic, self._fitted.outcomes))

    @cached_property
    def constants(self) -> dict[str, float]:
        """The parameters without a formula, such as sigma, and the sd among units."""
        return tables.constants(self._fitted)

    def summary(self) -> str:
        """The model, its references and coefficients, and the panel."""
        facts = [
            f"the event is {problem.formula.name} = {problem.event}"
            for problem in (outcome.problem for outcome in self._fitted.outcomes)
            if problem.event is not None
        ]
        facts.append(", ".join(f"{name} {value:.4g}" for name, value in self.constants.items()))
        facts.append(tables.errors_used(self._fitted))
        if np.isfinite(self.loglik):
            facts.append(
                f"log likelihood {self.loglik:.2f}"
                + f", AIC {self.aic:.2f}" * bool(np.isfinite(self.aic))
            )
        # A term with one coefficient has its test there already.
        coef = tables.coef(self._fitted, absorbed=False)
        several = self.terms[~self.terms.index.isin(coef.index)]
        mixed = any(outcome.problem.formula.sides["mu"].random for outcome in self._fitted.outcomes)
        frames = {
            "Reference, with 95% interval": self.theta_ref,
            "Coefficients": coef,
            "Ratios": tables.ratios(self._fitted, absorbed=False),
            "Random effects": self.variance_components[: None if mixed else 0],
            "Terms": several,
        }
        return summary_text(self.report, facts, frames)

    def predict(
        self,
        new: Any,
        interval: Interval | None = None,
        level: float = 0.95,
        mean: Mean = "typical",
    ) -> pd.DataFrame:
        """The mean outcome for new rows and, with `interval`, its `lower` and `upper` limits.

        With `unit=`, `mean` chooses between a typical unit's, whose effect is zero, and the mean
        over the population of units. The name of the columns says which.
        """
        limits = limits_of(interval, level, lambda k, own, _: self._conformal[k].limits(own, level))
        with one_thread():
            return predict(self._fitted, new, limits, mean, interval == "confidence")

    def improve(self) -> Fit:
        """This model with those of the notes' fixes that make it predict held-out rows better. The
        result is exploratory, and its first note gives the new call."""
        fitted = self._analysis.fitted
        spec, gain = improved([fitted])
        better = analyse(spec, table_for(spec, fitted.table), exploratory=True)
        note = Note(kind="improved", text=improvement_in_words(spec, gain))
        return Fit(replace(better, report=better.report.but(notes=[note, *better.report.notes])))

    def remedy(self, subgroup: Literal["apart", "drop"] = "apart") -> Refit[Fit]:
        """Refit as the panel recommends, until it clears or no step helps.

        Args:
            subgroup: Whether a foreign subgroup gets a reference of its own, or is left out.
        """
        return Refit.undivided(self._analysis, _as_fits).remedy(subgroup)

    def refit(self, by: Any, share: bool = True) -> Refit[Fit]:
        """Refit with a reference for each of your own labels, and diagnose again.

        Args:
            by: A column of the data, or labels aligned with its rows.
            share: Whether the labels share Delta. If not, each gets a fit of its own.
        """
        return Refit.by(self._analysis, by, share, _as_fits)

    def rerun(self, plan: Plan) -> Report:
        """The battery again under another plan, which marks the report as exploratory."""
        spec = self._fitted.spec
        fitted = replace(self._fitted, spec=replace(spec, plan=checked_plan(plan, spec.seed)))
        return report_on(fitted, self.report.exploratory or plan != spec.plan)

    @cached_property
    def _conformal(self) -> list[HeldOutScores]:
        from gdpar.remedies.conformal import calibrate

        return calibrate(self._fitted, self.report)

    def contrast(
        self, classes: int = 2, *, tau: float = 0.5, noise: float | None = None
    ) -> ThinnedContrast:
        """Test the difference between groups found in the data, by data thinning.

        Args:
            classes: How many groups to look for.
            tau: The share of the information that is spent on finding them.
            noise: The known sigma (Gaussian) or shape (gamma, negbin). By default it is that
                within the classes if HOM fails, and otherwise the fit's own.
        """
        from gdpar.remedies.contrast import thinned_contrast

        return thinned_contrast(self._fitted, self._analysis.report.hom, classes, tau, noise)

    def monitor(self, alpha: float | None = None) -> Monitor:
        """Watch arriving rows. The chance of ever raising a false alarm is at most `alpha`."""
        from gdpar.api.monitor import Monitor

        return Monitor.of(self._fitted, self.report, alpha)

    @cached_property
    def idata(self) -> Any:
        """The posterior as ArviZ data, on the Bayesian path."""
        from gdpar.estimation.posterior import inference_data

        return inference_data(self._fitted)

    def plot(self, which: str = "overview") -> Figure:
        """A Matplotlib figure, as `report.plot` gives it."""
        return self.report.plot(which)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit and its report to one file, which `gdpar.load` reopens."""
        from gdpar import storage

        storage.write(path, storage.contents_of(self._fitted, self.report, self.timings))

    def __getstate__(self) -> dict[str, Any]:
        """Without what was worked out on demand, some of which holds the user's frame."""
        cached = {name for name in vars(self) if hasattr(type(self), name)}
        return {name: value for name, value in vars(self).items() if name not in cached}

    def __repr__(self) -> str:
        source = self.report.provenance
        return f"<Fit {source.model!r}, {source.family}, {source.source}: {self.report.verdict}>"


class GroupFit(Fit):
    """One group's view of a fit in which the groups share Delta.

    `joint` is the whole fit, and is what `save`, `idata`, `monitor` and further refits use.
    """

    def __init__(self, joint: Fit, part: GroupAnalysis) -> None:
        super().__init__(replace(part.joint, report=part.report))
        table = self._fitted.table
        assert table.group is not None
        self.joint, self._part = joint, part
        self._rows = np.isin(table.group.codes[table.user_order()[0]], part.codes)

    @property
    def _analysis(self) -> Analysis:
        return self.joint._analysis

    @cached_property
    def theta_ref(self) -> pd.DataFrame:
        return self._part.theta_ref

    @cached_property
    def theta(self) -> pd.DataFrame:
        return self.joint.theta[self._rows]

    @cached_property
    def delta(self) -> pd.DataFrame:
        return self.joint.delta[self._rows]

    @cached_property
    def deviation(self) -> pd.DataFrame:
        whole = self.joint.deviation
        by_unit = any(own.of_units for own in random_groupings(self._fitted))
        return whole if by_unit else whole[self._rows]

    def predict(
        self,
        new: Any,
        interval: Interval | None = None,
        level: float = 0.95,
        mean: Mean = "typical",
    ) -> pd.DataFrame:
        return self.joint.predict(self._part.with_label(as_frame(new)), interval, level, mean)

    def save(self, path: Any) -> None:
        self.joint.save(path)


def _as_fits(parts: dict[Any, Part]) -> dict[Any, Fit]:
    whole = cache(Fit)  # labels that share an analysis share one joint fit
    return {
        label: GroupFit(whole(part.joint), part) if isinstance(part, GroupAnalysis) else whole(part)
        for label, part in parts.items()
    }
