"""One outcome's formula joined with its rows: what every path is asked to fit."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gdpar.core.arrays import Array, Params
from gdpar.core.errors import InputError
from gdpar.core.groupings import Grouping
from gdpar.core.table import Table
from gdpar.model import outcome
from gdpar.model.design import Design
from gdpar.model.families import Family
from gdpar.model.formula import OutcomeFormula
from gdpar.model.layout import Layout
from gdpar.model.levels import Levels, learn_levels
from gdpar.model.likelihood import Likelihood, Ridge
from gdpar.model.predictor import Modulation, Predictor
from gdpar.model.terms import Expression, check_cells, check_side
from gdpar.stats.effects import Effects, certain_levels

MAX_GROUPS = 2_000


def multipliers(table: Table, family: Family) -> Array | None:
    """Of each row's log likelihood. Precision weights go to the dispersion, if there is one."""
    return table.weights if table.mass is None and not family.dispersion else table.mass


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
    groupings: list[Grouping] = field(default_factory=list)

    def take(self, rows: Array) -> Rows:
        def some(parts: dict[str, Array]) -> dict[str, Array]:
            return {name: values[rows] for name, values in parts.items()}

        group = None if self.group is None else self.group[rows]
        x, groupings = some(self.x), [own.take(rows) for own in self.groupings]
        return Rows(len(x["mu"]), x, some(self.offsets), some(self.fixed), group, groupings)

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
    """How the outcome is computed; None for a labelled or an ordinal one."""
    event: object
    """The label that counts as 1, for a labelled outcome."""
    trials: Expression | None
    levels: list[Levels]
    """Of each of the rows' groupings."""
    separated: Array | None
    """The rows whose parameter is infinite. The reference leaves them out."""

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
    def mass(self) -> Array | None:
        """Each row's part in the reference."""
        mass = self.table.mass
        return mass if self.separated is None else ~self.separated * (1.0 if mass is None else mass)

    @property
    def row_mass(self) -> Array:
        return np.ones(self.rows.n) if (mass := self.mass) is None else mass

    @cached_property
    def effects(self) -> Effects | None:
        return Effects.of(self.rows.groupings, self.mass)

    @classmethod
    def build(
        cls, formula: OutcomeFormula, table: Table, layout: Layout, separated: Array | None = None
    ) -> Problem:
        """The rows of fixed levels whose effects are infinite join the `separated` ones."""
        sides = formula.sides | {"mu": layout.plain(formula.sides["mu"])}
        for side in sides.values():
            check_side(side, table)
        labels, response, event = outcome.labelled(table, formula.name), None, None
        if scale := table.scales.get(formula.name):
            y = outcome.places(formula, table, scale)
            outcome.check_varies(formula.name, y)
            formula = replace(formula, family=outcome.ordinal_family(scale))
        elif labels is not None and (formula.family.discrete or labels.nunique() == 1):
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
        trials = Expression.learn(formula.trials, table)[0] if formula.trials else None
        levels, none = learn_levels(formula, table, layout), Rows(0, {}, {}, {}, None)
        problem = cls(formula, table, {}, none, y, response, event, trials, levels, separated)
        fixed, groupings = problem._fixed(table), [own.fitted(table) for own in levels]
        outcome.check_range(formula.name, y, formula.family, fixed, table)
        if np.all(fixed.get("censored", 0)):
            raise InputError(
                f"Every value of {formula.name!r} is censored, so nothing can be fitted."
            )
        if layout.absorbed:
            problem = problem._without_certain(groupings, fixed)
        learned = {
            name: Design.learn(side, table, problem.mass, layout.by_group)
            for name, side in sides.items()
        }
        if groupings and table.group:
            check_cells(groupings[0].size, len(table.group) + learned["mu"][1].shape[1])
        problem = replace(problem, designs={name: design for name, (design, _) in learned.items()})
        columns = {name: x for name, (_, x) in learned.items()}
        return replace(problem, rows=problem._rows(table, columns, fixed, groupings))

    def _without_certain(self, groupings: list[Grouping], fixed: Params) -> Problem:
        certain = certain_levels(groupings, self.family.side(self.y, fixed))[1]
        if certain.all():
            raise InputError(
                f"{self.formula.name!r} does not vary within the levels of the fixed effects, so "
                "they predict it perfectly. Use random effects, as in (1 | g)."
            )
        separated = certain if self.separated is None else certain | self.separated
        return replace(self, separated=separated if separated.any() else None)

    def take(self, rows: Array, table: Table) -> Problem:
        """Some rows, which make up `table`. The designs stay as they were learned."""
        separated = None if self.separated is None else self.separated[rows]
        return replace(
            self, table=table, rows=self.rows.take(rows), y=self.y[rows], separated=separated
        )

    def beside(self, added: Params) -> Problem:
        """With more offsets, each less its mean."""
        offsets = dict(self.rows.offsets)
        for name, values in added.items():
            offsets[name] = offsets.get(name, 0.0) + values - self.table.average(values)
        return replace(self, rows=replace(self.rows, offsets=offsets))

    def rows_of(self, table: Table) -> Rows:
        """The designs on new rows, whose table has the fitted one's levels and group codes."""
        columns = {name: design.apply(table) for name, design in self.designs.items()}
        groupings = [own.on(table) for own in self.levels]
        return self._rows(table, columns, self._fixed(table), groupings)

    def outcome_of(self, table: Table, rows: Rows) -> Array:
        """The outcome of new rows."""
        name = self.formula.name
        if scale := self.table.scales.get(name):
            return outcome.places(self.formula, table, scale)
        if self.response is None:
            return np.asarray(table.frame[name] == self.event, float)
        y = self.response.apply(table)
        outcome.check_range(name, y, self.family, rows.fixed, table)
        return y

    def _rows(self, table: Table, x: Params, fixed: Params, groupings: list[Grouping]) -> Rows:
        found = {name: design.offset(table) for name, design in self.designs.items()}
        offsets = {name: offset for name, offset in found.items() if offset is not None}
        if table.precision is not None and self.family.dispersion:
            name, power = self.family.dispersion
            offsets[name] = offsets.get(name, 0.0) + np.log(table.precision) / power
        group = table.group.codes if table.group else None
        return Rows(len(table), x, offsets, fixed, group, groupings)

    def _fixed(self, table: Table) -> Params:
        fixed = {"trials": self.trials.apply(table)} if self.trials else {}
        formula = self.formula
        if scale := formula.family.scale:  # to all else, the levels are steps out of so many
            fixed["trials"] = np.full(len(table), len(scale) - 1.0)
        if formula.censoring and self.response and set(formula.variables.names) <= set(table.frame):
            y = self.response.apply(table)
            fixed["censored"] = outcome.censored_sides(formula.name, y, formula.censoring, table)
        return fixed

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
        predictors = self.predictors(self.rows, modulations)
        return Likelihood(
            self.family, self.y, predictors, self.rows.fixed, self.weights, self.effects, ridges
        )
