"""Several panels' conditions as one, corrected so that many panels raise no more false alarms."""

import re

from gdpar.core import words
from gdpar.core.plan import Plan
from gdpar.core.records import Clos, Condition, Reg, Verdict
from gdpar.stats.holm import holm

CLEAR = "no alarm over"


def combine[C: Condition](named: dict[str, C], plan: Plan, lead: bool) -> C:
    """The first is the default. With `lead`, it also weighs as much as all the others together."""
    first = next(iter(named.values()))
    assessed = {name: c for name, c in named.items() if c.verdict != Verdict.NOT_ASSESSED}
    if not assessed or list(assessed) == [""]:
        return first
    conditions = list(assessed.values())
    weights = [max(len(assessed) - 1, 1) if lead and c is first else 1.0 for c in conditions]
    # The literal rules' PELT has a verdict and no p-value.
    raw = [float(not c.alarmed) if c.pvalue is None else c.pvalue for c in conditions]
    corrected = dict(zip(assessed, holm(raw, weights)))
    alarms = [name for name, c in assessed.items() if c.alarmed and corrected[name] <= plan.alpha]
    if not alarms and isinstance(first, Reg) and first.pattern == "wandering":
        return first.but(verdict=Verdict.CAUTION)  # no correction shows that a level returns
    if not alarms:
        passed = next((c for c in conditions if not c.alarmed), None)
        smallest = min(corrected.values())
        if passed is first and "" in assessed:
            return first.but(pvalue=smallest)
        clear = type(first)(verdict=Verdict.PASS, finding="", pvalue=smallest)
        count = f"{CLEAR} {len(assessed):,} panels" if len(assessed) > 1 else ""
        if passed is None:
            return clear.but(finding=count or "no alarm once corrected")
        reach = re.sub(rf"^{CLEAR} \S+ panels; the first ", "", passed.finding)  # of its own parts
        finding = f"{count}; the first {reach}" if count else passed.finding
        return clear.but(finding=finding, detectable=passed.detectable)

    def fails(name: str) -> bool:
        return assessed[name].verdict == Verdict.FAIL and corrected[name] <= plan.fail_level

    worst = min(alarms, key=lambda name: (not fails(name), corrected[name]))
    chosen, where = assessed[worst], words.listed((repr(name) for name in alarms if name), 4)
    finding = f"for {worst!r}, {chosen.finding}" if worst else chosen.finding
    finding += f"; alarms for {where}" if where not in ("", repr(worst)) else ""
    verdict = Verdict.FAIL if fails(worst) else Verdict.CAUTION
    result = chosen.but(verdict=verdict, pvalue=corrected[worst], finding=finding)
    if isinstance(result, Clos):
        members = (label for name in alarms for label in getattr(assessed[name], "members", ()))
        return result.but(members=list(dict.fromkeys(members)))
    return result
