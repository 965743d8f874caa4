"""The one penalised likelihood solver: Newton steps on all of a family's parameters at once."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gdpar.core.arrays import Array, Params, mean_by
from gdpar.model.jacobian import Jacobian
from gdpar.model.likelihood import Likelihood, Ridge
from gdpar.model.normal_equations import Equations, FreeRidges, Step
from gdpar.model.repeated import Repeated
from gdpar.stats.effects import Effects, at_infinity

# Penalties are held from here on, since choosing them afresh each step can cycle.
LAST_REML_ITERATION = 25
LAST_SCORING_ITERATION = 12
WARM_START_ROWS = 4_000
ROWS_PER_ENTRY = 15


@dataclass(frozen=True)
class Control:
    """How long the solver works, and how it chooses penalties."""

    iterations: int = 100
    tolerance: float | None = None
    """On twice the gain that a step promises. By default as tight as the model allows."""
    sweeps: int = 60
    """The most REML updates within one Newton step."""
    gamma: float = 1.0
    """What REML charges for a smooth's degree of freedom. Over 1, it favours smoother fits."""
    by_row: bool = False
    """Whether REML's correction follows each row's own leverage. A flexible spread needs that, or
    it would shrink to nothing wherever a flexible mean can pass through the outcomes. So it is
    always on for a smooth mean whose dispersion has terms."""
    conjugate: bool = False
    """Whether steps follow conjugate directions, and grow where that pays. It speeds up a density
    whose information overstates its curvature, as EM's does (Jamshidian and Jennrich, 1993)."""


@dataclass(frozen=True)
class Solution:
    state: Array
    covariance: Array
    penalty: Array
    effects: Effects | None
    """With the roots that were chosen."""
    values: Array
    """Of the effects."""
    step: Step | None
    """The last one."""
    trouble: str = ""
    """Empty on convergence; else "perfect fit", "separation" or "no convergence"."""
    runaway: Array = field(default_factory=lambda: np.empty(0, int))
    """The entries of the state that head for infinity. It is separation if the mean's do."""
    separated: Array | None = None
    """Under separation, the rows whose mean parameter goes with them."""
    marginal: tuple[Likelihood, Solution] | None = None
    """Where a random intercept was integrated by quadrature: that likelihood, and its solution."""
    variances: Array | None = None
    """There too, the effects' posterior variances."""
    from_roots: Any = 0.0
    """What the uncertainty of the roots adds to `covariance`, under Laplace's approximation."""


def solve(
    model: Likelihood,
    start: Array | None = None,
    penalty: Array | None = None,
    control: Control | None = None,
) -> Solution:
    """Maximise the penalised likelihood, from a given state and penalties or from its own."""
    with np.errstate(all="ignore"):  # trial steps may overflow; the line search rejects them
        return _Newton(model, start, penalty, control or Control()).run()


def hold_at_bounds(equations: Equations, model: Likelihood, state: Array, penalty: Array) -> None:
    """Take out of the equations the entries that press against their limits."""
    for at, low, high in model.bounded:
        value = state[at]
        push = equations.gradient[at] - penalty[at] * value
        stuck = ((value <= low) & (push < 1e-3)) | ((value >= high) & (push > -1e-3))
        if not stuck.any():
            continue
        held = at.start + np.flatnonzero(stuck)
        equations.information[held] = equations.information[:, held] = 0
        equations.information[held, held] = 1
        equations.gradient[held] = penalty[held] * state[held]
        if model.effects:
            equations.cross[:, held] = 0


@dataclass(frozen=True)
class _Trial:
    """A point on the line that a step follows."""

    gain: float
    loglik: float | None
    state: Array
    values: Array
    params: Params


class _Newton:
    def __init__(
        self, model: Likelihood, start: Array | None, penalty: Array | None, control: Control
    ) -> None:
        self.model, self.family, self.n, self.control = model, model.family, len(model.y), control
        self.total = self.n if model.weights is None else max(self.n, float(model.weights.sum()))
        self.products: dict[str, Array] = {}
        free = [ridge for ridge in model.ridges if ridge.value is None]
        self.free = FreeRidges.of(
            list(map(model.columns, free)), [ridge.least for ridge in free], control.gamma
        )
        size = sum(p.size for p in model.predictors.values())
        self.penalty = np.zeros(size) if penalty is None else penalty.copy()
        self.spread = float(np.var(self.family.linked(model.y, model.fixed)))
        self.state = self._start() if start is None else start.copy()
        self.params = model.params(self.state)
        information = float(np.mean(self.family.weight(self.params)))
        self.effects, self.values = model.effects, np.empty(0)
        if self.effects:
            side, unit = self.family.side(model.y, model.fixed), self.family.stride(self.params)
            self.effects, self.values = at_infinity(self.effects.scaled(information), side, unit)
            self.params = model.params(self.state, self.values if self.values.any() else None)
        self.penalty[self.free.columns[self.penalty[self.free.columns] == 0]] = information
        self.leverage: Any = self._limited(model.predictors["mu"].size) / self.n
        self.row_information: Any = 1.0
        self.previous: tuple[Step, Array] | None = None
        self.correction: Params = {}
        self.moves = 0
        self.restarts = (
            start is None
            and bool(self.effects and not self.effects.random)
            and self.family.symmetric
            and self.family.dispersion_factors_out
            and not np.ndim(self.family.weight(self.params))
        )
        shrinks = bool(model.ridges or model.effects)
        # REML's correction to the dispersion, wherever it leaves the plain slopes as they are.
        corrected = self.family.dispersion_factors_out or shrinks
        self.dispersion = self.family.dispersion if corrected else None
        varies = self.dispersion and model.predictors[self.dispersion[0]].x.shape[1]
        smooth = any(ridge.parameter == "mu" for ridge in free)
        self.by_row = control.by_row or bool(
            varies
            and smooth
            and not control.conjugate
            and model.predictors["mu"].modulation is None
        )

    def _start(self) -> Array:
        model, mean = self.model, self.model.predictors["mu"]
        if self.n > 5 * WARM_START_ROWS and self.family.name != "gaussian" and mean.group is None:
            sample = replace(model, effects=None).take(slice(None, None, self.n // WARM_START_ROWS))
            if not (rough := solve(sample)).trouble:
                self.penalty = rough.penalty
                return rough.state
        state = np.zeros(len(self.penalty))
        target = self.family.linked(model.y, model.fixed) - mean.offset
        level = np.mean(target)
        if mean.modulation is None:
            jacobian = Jacobian(1.0, mean.x, mean.group, mean.groups)
            gram = self.products["mu"] = jacobian.cross(1.0, jacobian)
            ridge = 1e-13 * np.diag(gram) + 1e-300
            for block in map(model.columns, (r for r in model.ridges if r.parameter == "mu")):
                ridge[block] += 1.0
            state[: mean.size] = np.linalg.solve(
                gram + np.diag(ridge), jacobian.pull(target - level)
            )
        else:
            assert mean.group is not None
            state[: mean.groups] = mean_by(mean.group, target - level, mean.groups)
        state[: mean.groups] += level
        return self._with_others(state, model.params(state))

    def _with_others(self, state: Array, params: Params) -> Array:
        """With rough constants for the parameters other than the mean."""
        model, state = self.model, state.copy()
        for name, value in self.family.start(model.y, params).items():
            at, predictor = model.slices[name], model.predictors[name]
            state[at] = 0
            state[at][: predictor.groups] = value - np.mean(predictor.offset)
        return state

    def _after_least_squares(self) -> None:
        """A Gaussian's first step finds its fixed effects, which may take most of the spread."""
        name, power = self.family.dispersion or ("", 0.0)
        self.state = self._with_others(self.state, self.params)
        at = self.model.slices[name].start
        spent = self._limited(self.model.predictors["mu"].size) / self.total
        self.state[at : at + self.model.predictors[name].groups] += np.log1p(-spent) / power
        self.params = self.model.params(self.state, self.values)

    def run(self) -> Solution:
        step, trouble = None, "no convergence"
        objective = None
        tightest = 1e-2 if len(self.free.columns) else 1e-4 if self.effects else 1e-9
        if self.effects and self.effects.has_fixed:  # each level adds its last bit to the gain
            tightest = max(tightest, min(1e-5 * self.effects.size, 1e-2))
        tolerance = self.control.tolerance or tightest
        for iteration in range(self.control.iterations):
            if self._is_perfect():
                trouble = "perfect fit"
                break
            try:
                step = self._step(iteration)
            except np.linalg.LinAlgError:
                break
            # On the way to infinity, the information soon drowns in rounding.
            settled = step.decrement < tolerance or (
                step.decrement < 1e-5 and bool(self._moved(step))
            )
            moved, objective = self._search(step, objective, settled, iteration)
            if self.restarts and not iteration:
                self._after_least_squares()
                objective = None
            if settled or (not moved and step.decrement < 1e-2):
                trouble = ""
            if settled or not moved:
                break
        return self._solution(step, trouble)

    def _is_perfect(self) -> bool:
        if not self.family.dispersion:
            return False
        name, power = self.family.dispersion
        return bool(np.exp(power * np.mean(self.params[name])) * self.spread > 1e17)

    def _step(self, iteration: int) -> Step:
        model, choose = self.model, iteration < LAST_REML_ITERATION
        jacobians = model.jacobians(self.state)
        for ridge in model.ridges:
            if ridge.value is not None:
                self.penalty[model.columns(ridge)] = ridge.value * self._precision(ridge)
        # Far from the optimum the observed information may be indefinite.
        for derivatives in (
            *[self.family.observed] * self._is_late(iteration),
            self.family.derivatives,
        ):
            scores, information = derivatives(model.y, self.params)
            with suppress(np.linalg.LinAlgError):
                missing = self.family.missing(model.y, self.params, jacobians)
                return self._solve(jacobians, scores, information, choose, missing)
        names = list(jacobians)  # the scores' outer product never is
        outer = {(a, b): scores[a] * scores[b] for i, a in enumerate(names) for b in names[i:]}
        for name in names:  # "mu" alone may be in the outcome's own units
            outer[name, name] += 1e-9 * (np.mean(outer[name, name]) if name == "mu" else 1)
        return self._solve(jacobians, scores, outer, choose=False)

    def _is_late(self, iteration: int) -> bool:
        """Whether scoring has had its chance. Where the family is wrong, it can circle for ever."""
        if iteration < LAST_SCORING_ITERATION or not self.family.scoring_can_cycle:
            return False
        # Levels' effects need each row's information to be positive, and the mean's own.
        plain = self.family.dispersion_factors_out and not np.ndim(self.row_information)
        return not (self.family.symmetric and (plain or bool(self.effects)))

    def _precision(self, ridge: Ridge) -> float:
        if not ridge.relative or not self.family.dispersion:
            return 1.0
        name, power = self.family.dispersion
        return float(np.exp(power * self.state[self.model.slices[name].start]))

    def _solve(
        self,
        jacobians: dict[str, Jacobian],
        scores: Params,
        info: Any,
        choose: bool,
        missing: Any = 0.0,
    ) -> Step:
        model = self.model
        scores, info = model.weighted(scores), model.weighted(info)
        if self.dispersion:
            self.row_information = info["mu", "mu"]
            shares = self.family.dispersions(model.y, self.params)
            self.correction = {
                k: self.dispersion[1] / 2 * self.leverage * v for k, v in shares.items()
            }
            scores = scores | {name: scores[name] - v for name, v in self.correction.items()}
        equations = Equations.of(jacobians, scores, info, model.effects, self.products)
        equations.information[:] -= missing
        hold_at_bounds(equations, model, self.state, self.penalty)
        self.penalty, step = equations.reml(
            self.state,
            self.penalty,
            self.values,
            self.effects,
            self.free,
            self.control.sweeps * choose,
        )
        self.effects = step.eliminated.effects if step.eliminated else None
        return step

    def _cost(self, state: Array, values: Array, params: Params) -> float:
        cost = self.penalty @ state**2 / 2
        if self.effects and self.effects.random:
            cost += np.sum(self.effects.standardised(values) ** 2) / 2
        for name, correction in self.correction.items():
            cost += self.n * np.mean(correction * params[name])
        return float(cost)

    def _search(
        self, step: Step, loglik: float | None, trust: bool, iteration: int
    ) -> tuple[bool, float | None]:
        """Take as much of the step as improves the objective; return the new log likelihood."""
        # A step this small stays where the quadratic approximation holds.
        small = step.decrement < 0.5 and np.abs(step.change).max() < 0.05
        trust = trust or (
            small and (iteration < LAST_SCORING_ITERATION or not self.family.scoring_can_cycle)
        )
        trust = trust and not self.control.conjugate
        if not trust and loglik is None:
            loglik = self.model.loglik(self.params)
        before = (loglik or 0.0) - self._cost(self.state, self.values, self.params)
        change = self._direction(step)
        slope = step.decrement + step.gradient @ (change - step.change)

        def trial(length: float) -> _Trial:
            state = self.model.within_bounds(self.state + length * change)
            values = self.values + length * (step.eliminated.change if step.eliminated else 0.0)
            params = self.model.params(state, values)
            if trust:
                return _Trial(np.inf, None, state, values, params)
            after = self.model.loglik(params)
            gain = after - self._cost(state, values, params) - before
            return _Trial(gain, after, state, values, params)

        # Shapes and shares move on a log or logit scale, where a long step is never right.
        longest = 2 / (np.abs(change[self.model.predictors["mu"].size :]).max(initial=0) + 1e-300)
        length = min(1.0, longest)
        for _ in range(30):
            if (found := trial(length)).gain > 0:
                break
            length /= 2
        else:
            return False, loglik
        if self.control.conjugate and not trust:
            # The top of the parabola through what is known of the objective along this line.
            top = slope * length**2 / 2 / max(slope * length - found.gain, 1e-300)
            if (further := min(top, 8 * length, longest)) > 1.5 * length:
                found = max(found, trial(further), key=lambda each: np.nan_to_num(each.gain))
        self.state, self.values, self.params = found.state, found.values, found.params
        # Among many rows for each coefficient, leverages are slight and barely move, but dear.
        self.moves += 1
        many = self.control.by_row and self.n > ROWS_PER_ENTRY * self.model.predictors["mu"].size
        if self.dispersion and (self.moves % 4 == 1 or not many or self.effects):
            self.leverage = self._leverage(step)
        return True, found.loglik

    def _direction(self, step: Step) -> Array:
        """Newton's step or, by Polak and Ribiere's rule, one conjugate to the last."""
        change = step.change
        if self.control.conjugate and self.previous and not self.effects:
            last, direction = self.previous
            weight = np.clip(step.gradient @ (change - last.change) / last.decrement, 0, 1)
            if weight * (step.gradient @ direction) > -step.decrement / 2:
                change = change + weight * direction
        self.previous = step, change
        return change

    def _limited(self, edf: float) -> float:
        """The mean's effective number of coefficients, with any fixed effects."""
        return min(edf + (self.effects.fixed_df if self.effects else 0), self.total - 0.5)

    def _leverage(self, step: Step) -> Any:
        """Each row's share of the mean's edf. A level's effects follow its most precise rows."""
        model, mean = self.model, self.model.predictors["mu"]
        shrunk = (1 - self.penalty * step.covariance.diagonal())[model.slices["mu"]]
        edf = self._limited(shrunk.sum() + sum(map(np.trace, step.reliability.values())))
        own: Any = 0.0
        if step.eliminated and (self.by_row or np.ndim(self.row_information)):
            own = np.clip(self.row_information * step.eliminated.precision.row_variances, 0, 1)
        shared = edf - np.sum(own)
        if not self.by_row:
            return own + shared / self.n
        covariance = step.covariance[: mean.size, : mean.size]
        group, terms = 0 if mean.group is None else mean.group, slice(mean.groups, None)
        x, rows = (mean.x.distinct, mean.x.index) if isinstance(mean.x, Repeated) else (mean.x, ...)
        reach = x @ covariance[terms, terms] + 2 * covariance[group, terms]
        variance = np.einsum("ij,ij->i", reach, x)[rows] + covariance.diagonal()[group]
        leverage = variance * self.row_information * (1 - own) ** 2
        return np.minimum(own + shared * leverage / leverage.sum(), 1)

    def _moved(self, step: Step) -> dict[str, Array]:
        """For each parameter that heads for infinity, the rows that go with it. The likelihood is
        then flat, and yet each step still moves them by about 1."""
        found = {}
        for name, predictor in self.model.predictors.items() if self.family.discrete else ():
            change = step.change[self.model.slices[name]]
            rows = np.abs(replace(predictor, modulation=None).theta(change)) > 0.3
            if rows.any() and (name == "mu" or predictor.size > 1):
                found[name] = np.broadcast_to(rows, self.n)
        return found

    def _solution(self, step: Step | None, trouble: str) -> Solution:
        size, runaway, moved = len(self.state), [], {}
        if step is None:
            covariance = np.full((size, size), 0.0 if trouble == "perfect fit" else np.nan)
        else:
            covariance, moved = step.covariance, self._moved(step)
            trouble = "separation" if "mu" in moved else trouble
            for at in map(self.model.slices.__getitem__, moved):
                change = np.abs(step.change[at])
                runaway += list(at.start + np.flatnonzero(change > 0.02 * change.max()))
        return Solution(
            self.state,
            covariance,
            self.penalty,
            self.effects,
            self.values,
            step,
            trouble,
            np.array(runaway, int),
            moved.get("mu"),
        )
