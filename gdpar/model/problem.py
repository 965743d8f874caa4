"""One outcome's formula joined with its rows: what every path is asked to fit."""

from dataclasses import dataclass, replace

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.core.errors import InputError
from gdpar.core.table import Coded, Table
from gdpar.model import outcome
from gdpar.model.design import Design
from gdpar.model.families import Family
from gdpar.model.formula import OutcomeFormula
from gdpar.model.predictor import Modulation, Predictor
from gdpar.model.solver import Likelihood, Ridge
from gdpar.model.terms import Expression, check_cells

MAX_GROUPS = 2_000


def multipliers(table: Table, family: Family) -> Array | None:
    """Of each row's log likelihood. Precision weights go to the dispersion, if there is one."""
    return table.weights if table.mass is None and not family.dispersion else table.mass


def random_units(table: Table) -> Coded | None:
    """Under sampling weights, units are the clusters of a survey and get no effects. Weights by
    row do not say how likely a unit was to be drawn, which a model of the effects would need."""
    return None if table.weight_kind == "sampling" else table.unit


@dataclass(frozen=True)
class Rows:
    """The designs evaluated on the fitted rows, or on new ones."""

    n: int
    x: dict[str, Array]
    """Centred, scaled columns for each parameter that has a formula."""
    offsets: dict[str, Array]
    """By parameter. Precision weights enter as an offset on the dispersion."""
    fixed: Params
    """The trials, for a binomial outcome. On rows with an outcome, any censoring."""
    group: Array | None
    """Codes of the fitted groups. One past the last stands for a group that was not fitted."""

    def take(self, rows: Array) -> "Rows":
        def some(parts: dict[str, Array]) -> dict[str, Array]:
            return {name: values[rows] for name, values in parts.items()}

        group = None if self.group is None else self.group[rows]
        return Rows(
            len(self.x["mu"][rows]), some(self.x), some(self.offsets), some(self.fixed), group
        )

    def params(self, theta: Params) -> Params:
        """The predictive distribution, from each parameter's theta."""
        return {k: value + self.offsets.get(k, 0.0) for k, value in theta.items()} | self.fixed


@dataclass(frozen=True)
class Problem:
    formula: OutcomeFormula
    table: Table
    designs: dict[str, Design]
    rows: Rows
    y: Array
    response: Expression | None
    """How the outcome is computed; None for a labelled one."""
    event: object
    """The label that counts as 1, for a labelled outcome."""
    trials: Expression | None

    @property
    def family(self) -> Family:
        return self.formula.family

    @property
    def groups(self) -> int:
        return len(self.table.group) if self.table.group else 1

    @property
    def weights(self) -> Array | None:
        """Multipliers of each row's log likelihood."""
        return multipliers(self.table, self.family)

    @property
    def unit(self) -> Coded | None:
        """The units that have random effects."""
        return random_units(self.table)

    @classmethod
    def build(
        cls,
        formula: OutcomeFormula,
        table: Table,
        separated: Array | None = None,
        by_group: bool = True,
    ) -> "Problem":
        """The reference leaves out the `separated` rows, whose parameter is infinite. Fits of
        format 1 were not centred `by_group`."""
        mass = table.mass
        if separated is not None:
            mass = ~separated * (1.0 if mass is None else mass)
        labels, response, event = outcome.labelled(table, formula.name), None, None
        if labels is not None and (formula.family.discrete or labels.nunique() == 1):
            event = outcome.event_level(labels)
            y = np.asarray(labels == event, float)
        elif labels is not None and labels.nunique() == 2:
            raise InputError(
                f"The outcome {formula.name!r} has two labels: use family='bernoulli'."
            )
        else:
            response, y = Expression.learn(formula.outcome, table)
        outcome.check_varies(formula.name, y)
        if table.group and len(table.group) > MAX_GROUPS:
            raise InputError(
                f"group={table.group.name!r} has {len(table.group):,} levels; the limit is "
                f"{MAX_GROUPS:,}. If it names individuals, pass it as unit= instead."
            )
        learned = {
            name: Design.learn(side, table, mass, by_group) for name, side in formula.sides.items()
        }
        if table.unit and table.group:
            check_cells(len(table.unit), len(table.group) + learned["mu"][1].shape[1])
        problem = cls(
            formula,
            table,
            {name: design for name, (design, _) in learned.items()},
            Rows(0, {}, {}, {}, None),
            y,
            response,
            event,
            Expression.learn(formula.trials, table)[0] if formula.trials else None,
        )
        rows = problem._rows(table, {name: x for name, (_, x) in learned.items()})
        outcome.check_range(formula.name, y, formula.family, rows.fixed, table)
        if np.all(rows.fixed.get("censored", 0)):
            raise InputError(
                f"Every value of {formula.name!r} is censored, so nothing can be fitted."
            )
        return replace(problem, rows=rows)

    def take(self, rows: Array, table: Table) -> "Problem":
        """Some rows, which make up `table`. The designs stay as they were learned."""
        return replace(self, table=table, rows=self.rows.take(rows), y=self.y[rows])

    def beside(self, added: Params) -> "Problem":
        """With more offsets, each less its mean."""
        offsets = dict(self.rows.offsets)
        for name, values in added.items():
            offsets[name] = offsets.get(name, 0.0) + values - self.table.average(values)
        return replace(self, rows=replace(self.rows, offsets=offsets))

    def rows_of(self, table: Table) -> Rows:
        """The designs on new rows, whose table has the fitted one's levels and group codes."""
        return self._rows(table, {name: d.apply(table) for name, d in self.designs.items()})

    def outcome_of(self, table: Table, rows: Rows) -> Array:
        """The outcome of new rows."""
        name = self.formula.name
        if self.response is None:
            return np.asarray(table.frame[name] == self.event, float)
        y = self.response.apply(table)
        outcome.check_range(name, y, self.family, rows.fixed, table)
        return y

    def _rows(self, table: Table, x: dict[str, Array]) -> Rows:
        found = {name: design.offset(table) for name, design in self.designs.items()}
        offsets = {name: offset for name, offset in found.items() if offset is not None}
        if table.precision is not None and self.family.dispersion:
            name, power = self.family.dispersion
            offsets[name] = offsets.get(name, 0.0) + np.log(table.precision) / power
        fixed = {"trials": self.trials.apply(table)} if self.trials else {}
        formula = self.formula
        if formula.censoring and self.response and set(formula.variables.names) <= set(table.frame):
            y = self.response.apply(table)
            fixed["censored"] = outcome.censored_sides(formula.name, y, formula.censoring, table)
        return Rows(len(table), x, offsets, fixed, table.group.codes if table.group else None)

    def predictors(self, rows: Rows, modulations: dict[str, Modulation]) -> dict[str, Predictor]:
        """A predictor for every parameter; one without a formula is a single constant."""
        return {
            name: Predictor(
                rows.x.get(name, np.empty((rows.n, 0))),
                rows.group if name in rows.x else None,
                self.groups if name in rows.x else 1,
                rows.offsets.get(name, 0.0),
                modulations.get(name),
            )
            for name in self.family.parameters
        }

    def likelihood(self, modulations: dict[str, Modulation]) -> Likelihood:
        ridges = [
            Ridge(name, block.columns, smooth.lam, relative=True)
            for name, design in self.designs.items()
            for block, smooth in design.smooths
        ]
        unit = self.unit.codes if self.unit else None
        predictors = self.predictors(self.rows, modulations)
        return Likelihood(
            self.family, self.y, predictors, self.rows.fixed, self.weights, unit, ridges
        )
