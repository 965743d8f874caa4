"""Each population's chance for a new row, by multinomial regression on its covariates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from gdpar.core.arrays import Array, many_valued
from gdpar.core.columns import is_factor
from gdpar.core.groupings import lies_within
from gdpar.core.table import Table
from gdpar.diagnostics import thresholds
from gdpar.diagnostics.null.covariates import MOST_LEVELS

MOST_ROWS, MOST_COLUMNS, STEPS = 5_000, 40, 60
KNOTS = np.linspace(-2.5, 2.5, 21)


def features(known: pd.DataFrame, new: pd.DataFrame) -> Array:
    """As in the battery's gates: a number's normal score and its square, and a factor's levels."""
    columns = [np.ones(len(new))]
    for name, values in known.items():
        if is_factor(values):
            shares = values.value_counts(normalize=True, sort=False).nlargest(MOST_LEVELS)
            columns += [2 * ((new[name] == level) - share) for level, share in shares.items()]
            continue
        knots, at = np.unique(np.quantile(values, special.ndtr(KNOTS)), return_inverse=True)
        z = np.interp(new[name], knots, np.bincount(at, KNOTS) / np.bincount(at))
        columns += [z, (z**2 - 1) / 2] if many_valued(values.to_numpy()) else [z]
    return np.column_stack(columns).astype(float)


@dataclass(frozen=True)
class Gate:
    """What the covariates add to the log of each population's share."""

    covariates: list[str]
    columns: Array
    """The features in use."""
    coef: Array
    """Populations by columns."""
    covariance: Array

    @classmethod
    def of(cls, table: Table, covariates: list[str], labels: Array, shares: Array) -> Gate:
        """One ridge penalty, chosen by its marginal likelihood, lets idle covariates drop out."""
        weights = np.ones(len(table)) if table.mass is None else table.mass
        if table.unit and lies_within(table.unit.codes, labels):  # a unit has one class
            weights = weights / np.bincount(table.unit.codes)[table.unit.codes]
        some, known = slice(None, None, 1 + len(table) // MOST_ROWS), table.frame[covariates]
        x, shares, weights = features(known, known[some]), shares[some], weights[some]
        member = labels[some, None] == np.arange(shares.shape[1])
        lean = np.abs((x.T * weights) @ (member - shares)).max(axis=1)
        columns = np.append(0, 1 + np.sort(np.argsort(-lean[1:], kind="stable")[:MOST_COLUMNS]))
        x, least = x[:, columns], thresholds.PRIOR_SD["gate"] ** -2
        coef, ridge = np.zeros((shares.shape[1], len(columns))), 1.0
        slopes = np.tile(columns > 0, len(coef))
        for _ in range(STEPS):
            chances, penalty = _chances(x, coef, shares), np.where(slopes, ridge, 1e-3)
            gradient = (((member - chances).T * weights) @ x).ravel() - penalty * coef.ravel()
            covariance = np.linalg.inv(_information(x, chances, weights) + np.diag(penalty))
            step = (covariance @ gradient).reshape(coef.shape)
            coef = coef + step / max(np.abs(x @ step.T).max() / 4, 1)
            used = np.sum(1 - ridge * covariance.diagonal()[slopes])
            last, ridge = (
                ridge,
                float(np.clip(used / (np.sum(coef[:, 1:] ** 2) + 1e-12), least, 1e4)),
            )
            if gradient @ step.ravel() < 1e-4 and abs(np.log(ridge / last)) < 0.02:
                break
        return cls(covariates, columns, coef, covariance)

    def on(self, known: Table, new: Table) -> Array:
        return features(known.frame[self.covariates], new.frame)[:, self.columns]

    def chances(self, x: Array, shares: Array) -> Array:
        return _chances(x, self.coef, shares)

    def variance(self, x: Array, chances: Array, means: Array) -> Array:
        """What the doubt about the chances adds to the variance of their mix of some means."""
        slopes = chances * (means - np.sum(chances * means, axis=1, keepdims=True))
        gradient = (slopes[:, :, None] * x[:, None]).reshape(len(x), -1)
        return np.asarray(np.einsum("ij,ij->i", gradient @ self.covariance, gradient))


def _chances(x: Array, coef: Array, shares: Array) -> Array:
    with np.errstate(divide="ignore"):  # a population that does not occur there stays impossible
        return np.asarray(special.softmax(np.log(shares) + x @ coef.T, axis=1))


def _information(x: Array, chances: Array, weights: Array) -> Array:
    spread = (chances[:, :, None] * x[:, None]).reshape(len(x), -1)
    matrix, width = -(spread.T * weights) @ spread, x.shape[1]
    for k, own in enumerate(chances.T):
        block = slice(k * width, (k + 1) * width)
        matrix[block, block] += (x.T * (own * weights)) @ x
    return np.asarray(matrix)
