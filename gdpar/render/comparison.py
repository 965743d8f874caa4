"""A comparison of two fits as plain text, 80 columns wide."""

from gdpar.core import words
from gdpar.core.comparison import STABLE, UNSTABLE, Contender, Outcome, Steps
from gdpar.render.text import wrap


def comparison_text(steps: Steps) -> str:
    fits = {"flexible": steps.flexible, "baseline": steps.baseline}
    lines = [*wrap(_meaning(steps), f"{steps.outcome.replace('_', ' ').upper()}: ", 2), ""]
    for role, fit in fits.items():
        lines += wrap(f"{fit.path}, {fit.model}", f"{role.capitalize()}: ")
    used = "active" if steps.active else "dormant"
    table = [
        ("1  Seeds", *_seeds(steps.seed_ratio)),
        ("2  Log score", "wins" if steps.wins else "no win", _scores(steps)),
        ("3  Coverage", *_coverage("flexible", steps.flexible)),
        ("", *_coverage("baseline", steps.baseline)),
        ("4  Difference", used, _differences(steps)),
    ]
    lines.append("")
    for step, result, detail in table:
        lines += wrap(detail, f"{step:15}{result:15}")
    for role, fit in fits.items():
        if fit.failed_refits:
            lines += wrap(f"{fit.failed_refits} {role} refits did not converge.", "Note: ")
    return "\n".join(lines)


def _meaning(steps: Steps) -> str:
    if steps.outcome == Outcome.POINT_PREDICTIONS_ONLY:
        doubts = {
            "its intervals are miscalibrated": steps.flexible.calibrated,
            "its seeds differ too much to read its structure": steps.stable,
            "the difference lies in dormant components": steps.active,
        }
        reasons = words.listed(doubt for doubt, holds in doubts.items() if not holds)
        return f"the flexible fit predicts better, but {reasons}"
    return {
        Outcome.RICHER_STRUCTURE: "the flexible fit found structure that the baseline misses",
        Outcome.NO_ADVANTAGE: "the flexible fit predicts no better, so keep the baseline",
        Outcome.NOT_IDENTIFIED: "the seeds disagree more than the individuals differ",
        Outcome.FAMILY_MISSPECIFIED: "both fits are miscalibrated, so try another family",
    }[steps.outcome]


def _seeds(ratio: float | None) -> tuple[str, str]:
    if ratio is None:
        return "skipped", "the flexible fit has no network"
    result = "stable" if ratio <= STABLE else "unstable" if ratio > UNSTABLE else "unsteady"
    return result, f"sd across seeds is {ratio:.3f} of that across rows"


def _scores(steps: Steps) -> str:
    return (
        f"{steps.gain:+.4f} a row (se {steps.gain_se:.4f}) on {steps.rows:,} held-out rows, "
        f"ahead in {steps.folds_won} of {steps.folds} folds"
    )


def _coverage(role: str, fit: Contender) -> tuple[str, str]:
    shares = ", ".join(f"{share:.0%} at {level:.0%}" for level, share in fit.coverage.items())
    return "calibrated" if fit.calibrated else "miscalibrated", f"{role}: {shares}"


def _differences(steps: Steps) -> str:
    sizes = [
        f"{size:.2f} sd in {name}{' (dormant)' * (name in steps.dormant)}"
        for name, size in steps.differences.items()
    ]
    return ", ".join(sizes) or "neither fit has covariates"
