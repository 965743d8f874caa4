"""Trains all seeds as one batch, each on its own folds, and stops them on the rows held out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from gdpar.core.arrays import Array, spread_over
from gdpar.core.errors import InputError
from gdpar.core.threads import SETTINGS
from gdpar.model.families.base import Ops
from gdpar.paths.hyper.networks import Network
from gdpar.paths.hyper.task import Task
from gdpar.paths.options import HyperOptions
from gdpar.paths.progress import progress


def _summed(function: Any, count: int, like: Any) -> Any:
    return function(torch.arange(count).to(like).view(-1, *[1] * like.ndim)).sum(0)


OPS = Ops(
    torch.exp,
    torch.log,
    torch.log1p,
    torch.expm1,
    torch.lgamma,
    functional.softplus,
    torch.where,
    torch.floor,
    torch.special.log_ndtr,
    _summed,
)
CHECK_EVERY = 25
MOST_CHECKED = 4_000  # held-out rows a seed
MOST_DRAWN = 200_000  # of the individuals that frequency weights stand for
SMALLEST_GAIN = 1e-3  # in log score a row; less than this does not extend the training


@dataclass(frozen=True)
class Trained:
    networks: list[Network]
    """Empty where they did not beat the baseline on held-out rows."""
    steps: int
    gain: float
    """In held-out log score a row."""
    trouble: str = ""


def train(
    task: Task, networks: list[Network], options: HyperOptions, rng: np.random.Generator
) -> Trained:
    if not networks:
        return Trained([], 0, 0.0)
    with SETTINGS, _torch_state(), progress("Training the networks", options.progress) as advance:
        learner = _Learner(task, networks, options, rng)
        baseline = learner.held_out_scores()
        best, gains, step, deadline = Trained([], 0, 0.0), baseline * 0, 0, options.patience
        while step < deadline:
            if step >= options.max_steps:
                trouble = "training had not settled by max_steps; raise it"
                return replace(best, steps=step, trouble=trouble)
            count = min(CHECK_EVERY, options.max_steps - step)
            learner.advance(step, count)
            step += count
            now = learner.held_out_scores() - baseline
            if not learner.finite():
                return replace(best, steps=step, trouble="training diverged; lower learning_rate")
            if now.mean() > best.gain + SMALLEST_GAIN:
                deadline = step + max(options.patience, step // 4)
            if now.mean() > best.gain:
                best, gains = Trained(learner.snapshot(), step, float(now.mean())), now
            advance(step, deadline)
    # A gain within two standard errors may be luck, and would then only add noise.
    if best.gain <= 2 * gains.std() / np.sqrt(len(gains)):
        return Trained([], step, 0.0)
    return replace(best, steps=step)


@contextmanager
def _torch_state() -> Iterator[None]:
    """One thread: the matrices are small, and the number of threads would change the rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


class _Learner:
    """The networks run in single precision; the likelihood, in the data's units, in double."""

    def __init__(
        self, task: Task, networks: list[Network], options: HyperOptions, rng: np.random.Generator
    ) -> None:
        self.task, self.options, self.rng = task, options, rng
        self.device = _device(options.device)
        problem, seeds = task.problem, len(task.held_out)
        counts, limit = problem.table.counts, max(problem.rows.n, MOST_DRAWN)

        def individuals(shares: Array) -> Array:
            return np.flatnonzero(shares) if counts is None else spread_over(shares * counts, limit)

        self.training = [individuals(1 - held) for held in task.held_out]
        held = [rng.permutation(individuals(held))[:MOST_CHECKED] for held in task.held_out]
        width = max(map(len, held))
        self.checked = self.tensor(np.stack([np.resize(rows, width) for rows in held]), torch.long)
        self.counted = np.arange(width) < np.array([[len(rows)] for rows in held])

        self.y = self.tensor(problem.y)
        self.fixed = {name: self.tensor(value) for name, value in problem.rows.fixed.items()}
        self.baseline = {name: self.tensor(value) for name, value in task.baseline.items()}
        weights = problem.weights if counts is None else None
        self.weights = None if weights is None else self.tensor(weights / weights.mean())
        self.inputs = [
            (
                self.tensor(problem.rows.x[net.parameter][:, net.columns], torch.float32),
                self.tensor(net.driver(task.references[net.parameter]), torch.float32),
            )
            for net in networks
        ]

        # One flat vector holds every weight, so that a step costs the optimiser one pass.
        self.networks = networks
        arrays = [array for net in networks for array in (*net.weights, *net.biases)]
        arrays += [np.zeros((seeds, 1)) for _ in task.baseline]  # a shift for each parameter
        self.shapes = [array.shape for array in arrays]
        self.flat = self.tensor(np.concatenate([a.ravel() for a in arrays]), torch.float32)
        self.average = self.flat.clone()
        self.leaves = [view.requires_grad_() for view in self.views(self.flat)]
        self.optimiser = torch.optim.AdamW(
            [self.flat],
            options.learning_rate,
            betas=(0.9, 0.99),
            weight_decay=options.weight_decay * 1000 / max(problem.table.total, 300),
            fused=True,
        )

    def tensor(self, values: Array, dtype: Any = torch.float64) -> Any:
        return torch.tensor(values, dtype=dtype, device=self.device)

    def views(self, flat: Any) -> list[Any]:
        pieces = flat.split([int(np.prod(shape)) for shape in self.shapes])
        return [piece.view(shape).detach() for piece, shape in zip(pieces, self.shapes)]

    def unpack(self, arrays: list[Any]) -> tuple[list[Network], list[Any]]:
        """The networks with these weights, and the parameters' shifts."""
        rest = iter(arrays)
        networks = [
            replace(
                net,
                weights=[next(rest) for _ in net.weights],
                biases=[next(rest) for _ in net.biases],
            )
            for net in self.networks
        ]
        return networks, list(rest)

    def scores(self, networks: list[Network], shifts: list[Any], rows: Any) -> Any:
        """The log likelihood of some rows, chosen for each seed."""
        change = {name: by * self.task.spreads[name] for name, by in zip(self.baseline, shifts)}
        for net, (x, driver) in zip(networks, self.inputs):
            departure = net.departure(
                functional.embedding(rows, x), driver.take(rows), functional.silu
            )
            change[net.parameter] = change[net.parameter] + departure
        params = {
            name: value.gather(1, rows) + change[name] for name, value in self.baseline.items()
        }
        params |= {name: value.take(rows) for name, value in self.fixed.items()}
        scores = self.task.problem.family.logpdf(self.y.take(rows), params, OPS)
        return scores if self.weights is None else scores * self.weights.take(rows)

    def advance(self, done: int, count: int) -> None:
        size = (count, self.options.batch_size)
        batches = np.stack([self.rng.choice(rows, size) for rows in self.training], axis=1)
        current = self.unpack(self.leaves)
        for step, rows in enumerate(self.tensor(batches, torch.long), done):
            slopes = torch.autograd.grad(-self.scores(*current, rows).mean(), self.leaves)
            self.flat.grad = torch.cat([slope.reshape(-1) for slope in slopes])
            self.optimiser.step()
            # Averaging over the last tenth or so of the steps removes the noise of the batches.
            self.average.lerp_(self.flat, 1 / (1 + step / 10))

    def held_out_scores(self) -> Array:
        scores = self.scores(*self.unpack(self.views(self.average)), self.checked)
        return np.asarray(scores.cpu().numpy()[self.counted])

    def finite(self) -> bool:
        return bool(self.flat.isfinite().all())

    def snapshot(self) -> list[Network]:
        return self.unpack([view.cpu().numpy().astype(float) for view in self.views(self.average)])[
            0
        ]


def _device(name: str) -> Any:
    try:
        torch.zeros(1, dtype=torch.float64, device=name).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"torch cannot use device={name!r}: {cause}") from None
    return torch.device(name)
