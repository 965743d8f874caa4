"""The fixes that make a model predict held-out rows better, applied one at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdpar.core.arrays import Array
from gdpar.core.changes import Change
from gdpar.core.records import Note
from gdpar.core.threads import one_thread
from gdpar.diagnostics.battery import misfit_of
from gdpar.diagnostics.calibration.record import calibration_of
from gdpar.estimation.comparison import se_of_mean
from gdpar.estimation.cross_validation import folds_of, hold_out, unpredictable
from gdpar.estimation.fitted import Fitted
from gdpar.estimation.spec import Spec
from gdpar.remedies.fixes import LEAST_GAIN, MOST_ERROR, with_fixes
from gdpar.remedies.trials import Trial, miss_of, sample_of

FOLDS, MOST_ROUNDS, MOST_ROWS = 5, 4, 10_000
SURE = 2.0
"""The standard errors by which a change must raise the held-out log score."""
COSTLY = 1.0
"""And those by which it may raise the squared error. A better spread must not cost the mean."""
FAR_OFF = 1.0
"""From this gain a row, the old model gave the outcomes a third of their chance. Its intervals are
then useless, and mending that may cost as much squared error as a note's fix may."""


@dataclass(frozen=True)
class Candidate:
    """One model, fitted to each of some sets of rows."""

    trials: list[Trial]

    def after(self, change: Change) -> Candidate | None:
        trials = [found for trial in self.trials if (found := trial.after(change))]
        return Candidate(trials) if len(trials) == len(self.trials) else None

    @property
    def score(self) -> float:
        return sum(trial.score for trial in self.trials)

    @cached_property
    def held_out(self) -> Array:
        """By row: its log score, its individual, and each outcome's squared error."""
        parts = [_cross_validated(trial) for trial in self.trials]
        for k, part in enumerate(parts):
            part[1] = part[1] * len(parts) + k
        return np.hstack(parts)

    @cached_property
    def misses(self) -> int:
        """How many of its fits' predictions fail calibration."""
        return sum(
            calibration_of(outcome.evidence(), trial.spec.plan)[0].verdict == "fail"
            for trial in self.trials
            for outcome in trial.fitted.outcomes
        )

    def against(self, other: Candidate) -> tuple[float, bool]:
        """The gain in held-out log score for each row, or zero unless it is sure. Then whether the
        mean is predicted as well as before."""
        own, theirs = self.held_out, other.held_out
        scored = ~np.isnan(own[0] + theirs[0])
        if scored.sum() < 0.9 * np.sum(~np.isnan(theirs[0])) or scored.sum() < 2 * FOLDS:
            return 0.0, False
        with np.errstate(all="ignore"):  # a wild prediction is simply no gain
            gain, _, *losses = (own - theirs)[:, scored]
            individual = np.unique(own[1, scored], return_inverse=True)[1]
            sure = gain.mean() > SURE * se_of_mean(gain, individual)
            spare = (MOST_ERROR - 1) * theirs[2:, scored].mean(axis=1) * (gain.mean() > FAR_OFF)
            free = all(
                loss.mean() <= max(COSTLY * se_of_mean(loss, individual), allowed)
                for loss, allowed in zip(losses, spare)
            )
        return float(gain.mean()) if sure else 0.0, free and self.misses <= other.misses

    def with_terms(self, changes: list[Change]) -> Candidate:
        """With those that help the fits together, by Akaike's criterion."""
        best = self
        for change in changes:
            rival = best.after(change) if change.terms else None
            if rival and rival.score > best.score + LEAST_GAIN and rival.misses <= best.misses:
                best = rival
        return best

    def improved_by(self, change: Change) -> tuple[Candidate, float]:
        """A new family or spread weighs the rows anew, so the mean may need new terms with it."""
        rival = self.after(change)
        gain, free = rival.against(self) if rival else (0.0, False)
        if rival and gain and not free and (change.family or change.of_spread):
            terms = [own for own in rival.changes() if not own.of_spread]
            rival = rival.with_terms(terms)
            # What those terms would do for the old model must not pay for the change.
            gain, free = rival.against(self)
            free = free and rival.against(self.with_terms(terms))[1]
        return (rival, gain) if rival and gain and free else (self, 0.0)

    def changes(self) -> list[Change]:
        """Those of the notes, by their gain."""
        notes = []
        for fitted in (trial.fitted for trial in self.trials):
            plan, seed = fitted.spec.plan, fitted.spec.seed
            found = [n for own in fitted.outcomes for n in misfit_of(own.evidence(), plan, seed)]
            notes += with_fixes(found, fitted, alone=False)
        return _by_gain(notes)


def _by_gain(notes: list[Note]) -> list[Change]:
    """Those that need other terms first come last."""
    ranked = sorted(notes, key=lambda note: -note.fix.gain if note.fix else 0.0)
    changes = (own for note in ranked if note.proposal for own in note.proposal.changes)
    return list(dict.fromkeys(changes))


def _cross_validated(trial: Trial) -> Array:
    fitted = trial.fitted
    table, fold = fitted.table, folds_of(fitted, FOLDS, np.random.default_rng(fitted.spec.seed))
    found = np.zeros((2 + len(fitted.outcomes), len(table)))
    for k, (outcome, step) in enumerate(zip(fitted.outcomes, trial.steps)):
        problem, scores = outcome.problem, np.full(len(table), np.nan)
        for held in (fold == number for number in np.unique(fold)):
            if len(rows := np.flatnonzero(held & ~unpredictable(problem, held))):
                own = hold_out(outcome, fitted.spec, rows, np.full(len(rows), 0.5), step)
                scores[rows] = own.log_score if own.converged else np.nan
                found[2 + k, rows] = miss_of(problem, own.mean, rows) ** 2
        found[0] += scores
    found *= 1 if table.mass is None else table.mass
    found[1] = table.unit.codes if table.unit else np.arange(len(table))
    return found


def improved(fits: list[Fitted]) -> tuple[Spec, float]:
    """For fits of one model to separate rows: the better model, and its gain for each row."""
    spec, total = fits[0].spec, 0.0
    with one_thread():
        trials = [Trial.of(spec, sample_of(fitted, MOST_ROWS)) for fitted in fits]
        best = Candidate([trial for trial in trials if trial])
        for _ in range(MOST_ROUNDS if best.trials else 0):
            before = best
            for change in (own for own in best.changes() if _keeps_priors(spec, own)):
                best, gain = best.improved_by(change)
                total += gain
                if gain and change.family:  # the other fixes were for the old scale
                    break
            if best is before:
                break
    return best.trials[0].spec if best.trials else spec, total


def improvement_in_words(spec: Spec, gain: float) -> str:
    if not gain:
        return "No fix clearly helps on new rows at no cost to the mean, so the model is unchanged."
    family = f", family={spec.family!r}" * (spec.family != "gaussian")
    return (
        f"The held-out log score rises by {gain:.2g} a row with "
        f"gdpar({spec.formula!r}, data{family})."
    )


def with_shape(fits: list[tuple[Fitted, list[Note]]]) -> Spec:
    """For fits of one model to separate rows: the model with the terms that their notes ask for,
    where those help all the rows together. The family stays, and so does the references' scale."""
    spec = fits[0][0].spec
    changes = [own for own in _by_gain([n for _, notes in fits for n in notes]) if own.terms]
    trials = [Trial.of(spec, sample_of(fitted)) for fitted, _ in fits if changes]
    best = Candidate([trial for trial in trials if trial])
    return best.with_terms(changes).trials[0].spec if best.trials else spec


def _keeps_priors(spec: Spec, change: Change) -> bool:
    """The user's priors are for their own family's parameters and scale."""
    return not (change.family and getattr(spec.path_options, "priors", None))
