"""What an alarm of REG comes to, and its remedy, in words."""

from gdpar.core import words
from gdpar.core.records import Break, Reg, Verdict


def finding_of(record: Reg, slopes: list[str]) -> str:
    """`slopes` are the terms whose coefficients change as well."""
    assert record.pvalue is not None
    breaks, drift, parts = record.breaks, record.drift, []
    if record.pattern == "states":
        count = words.count(len(record.populations))
        parts.append(f"{count} states that recur, with switches at {_dates(breaks)}")
    elif record.pattern == "episode":
        spans = (f"from {_dated(a)} until {_dated(b)}" for a, b in zip(breaks[::2], breaks[1::2]))
        parts.append(f"passing episode{'s' * (len(breaks) > 2)} {words.listed(spans, 3)}")
    elif record.pattern != "wandering":
        for kind, name in (("jump", "break"), ("turn", "turn"), ("jump and turn", "jump and turn")):
            if own := [found for found in breaks if found.kind == kind]:
                plural = "s" * (len(own) > 1 and " " not in kind)
                parts.append(f"{name}{plural}{' in the trend' * (kind == 'turn')} at {_dates(own)}")
    if drift and drift.kind == "wandering":
        low, high = (_level(value, record) for value in (drift.lowest, drift.highest))
        parts.append(f"the level wanders between {low} and {high}, and is not shown to return")
        parts += [f"its largest moves begin or end at {_dates(breaks, False)}"] * bool(breaks)
        if record.verdict == Verdict.CAUTION:  # which rests on a lack of evidence
            return "; ".join(parts)
    elif drift and record.pattern != "turn":
        start, end = (_level(value, record) for value in (drift.start, drift.end))
        parts.append(f"{drift.kind} drift" + f" from {start} to {end}" * (not breaks))
    changes = f", in the slope of {words.listed(slopes, 3)}" * bool(slopes)
    return f"{'; '.join(parts)}{changes}, {words.pvalue(record.pvalue)}"


def remedy_of(record: Reg) -> str:
    if record.drift and record.drift.kind != "steady":
        return "fit.remedy() adds a smooth of time."
    if record.pattern == "turn":
        return "fit.remedy() adds a trend that turns there."
    if record.drift:
        return f"fit.remedy() adds a trend{' with its jumps' * bool(record.breaks)}."
    kind = "states" if record.pattern == "states" else "regimes"
    return f"fit.remedy() refits the {words.count(len(record.populations))} {kind}."


def remedy_elsewhere(record: Reg, time: str) -> str:
    if record.drift and record.drift.kind != "steady":
        return f"Add a spline of {time} to your model, or refit it on recent rows."
    if record.pattern == "turn":
        return f"Add a trend in {time} to your model, with a hinge at each turn."
    if record.drift:
        jumps = ", and a term for report.reg.labels" * (record.labels is not None)
        return f"Add a trend in {time} to your model{jumps}."
    kind = "state" if record.pattern == "states" else "regime"
    return (
        f"Refit your model within each {kind}, or with the {kind} as a term: report.reg.labels "
        f"has each row's {kind}."
    )


def _level(value: float, record: Reg) -> str:
    assert record.drift is not None
    return words.number(value, (record.drift.highest - record.drift.lowest) / 3)


def _dated(found: Break) -> str:
    time, lower, upper = map(words.label, (found.time, found.lower, found.upper))
    return time if lower == upper else f"{time} ({lower} to {upper})"


def _dates(breaks: list[Break], intervals: bool = True) -> str:
    return words.listed((_dated(b) if intervals else words.label(b.time) for b in breaks), 4)
