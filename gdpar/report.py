"""The report that users hold: the battery's panel, and ways to show and amend it."""

from typing import Any, Self

from gdpar.core.errors import InputError, unknown
from gdpar.core.records import CONDITIONS, Override, Panel, Verdict
from gdpar.render.text import panel_text


class Report(Panel):
    """The verdict on one model. Print it, or attach `to_html()` to the model."""

    @classmethod
    def of(cls, panel: Panel, **changes: Any) -> Self:
        """The panel and all those within it as reports, each with the same changes."""
        parts: dict[str, Any] = {
            field: {label: cls.of(part, **changes) for label, part in getattr(panel, field).items()}
            for field in ("groups", "coordinates")
        }
        return cls.model_construct(**(dict(panel) | changes | parts))

    def override(self, condition: str, verdict: str, reason: str) -> Self:
        """A new report with the analyst's verdict on one condition beside the computed one."""
        name = str(condition).lower()
        if name not in CONDITIONS:
            raise unknown("condition", condition, self.conditions)
        if str(verdict).lower() not in list(Verdict):
            raise unknown("verdict", verdict, Verdict)
        if not isinstance(reason, str) or not reason.strip():
            raise InputError("An override needs a reason, which the report keeps.")
        old = getattr(self, name)
        computed = old.overridden.computed if old.overridden else old.verdict
        record = Override(computed=computed, reason=reason)
        return self.but(**{name: old.but(verdict=Verdict(verdict.lower()), overridden=record)})

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

    def __str__(self) -> str:
        return panel_text(self)

    __repr__ = __str__
