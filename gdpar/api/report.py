"""The report that users hold: the battery's panel, and ways to show and amend it."""

# Otherwise inspect.signature would evaluate the names that only a type checker imports.
from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from gdpar.core.errors import InputError, unknown
from gdpar.core.records import CONDITIONS, Override, Panel, Verdict
from gdpar.render.json_report import panel_json
from gdpar.render.markdown import panel_markdown
from gdpar.render.text import panel_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        name = "calibration" if str(condition).lower() == "cal" else str(condition).lower()
        further = ["calibration", *["overlap"] * bool(self.overlap)]
        if name not in (*CONDITIONS, *further):
            raise unknown("condition", condition, [*self.conditions, *further])
        if str(verdict).lower() not in list(Verdict):
            raise unknown("verdict", verdict, Verdict)
        if not isinstance(reason, str) or not reason.strip():
            raise InputError("An override needs a reason, which the report keeps.")
        old = getattr(self, name)
        computed = old.overridden.computed if old.overridden else old.verdict
        record = Override(computed=computed, reason=reason)
        return self.but(**{name: old.but(verdict=Verdict(verdict.lower()), overridden=record)})

    def plot(self, which: str = "overview") -> Figure:
        """A Matplotlib figure: "overview", "hom", "reg", "clos", "calibration", "residuals", "qq",
        "groups" or "curves"."""
        from gdpar.render.plots import plot

        return plot(self, which)

    def to_json(self, *, rows: bool = False) -> str:
        """The report's data. `rows=True` adds each row's class, regime and subgroup."""
        return panel_json(self, rows)

    def to_markdown(self, *, rows: bool = False) -> str:
        """A section for a model card. `rows=True` adds each row's class, regime and subgroup."""
        return panel_markdown(self, rows)

    def to_html(self, *, rows: bool = False) -> str:
        """One self-contained page. `rows=True` adds each row's class, regime and subgroup."""
        from gdpar.render.html import panel_html

        return panel_html(self, rows)

    def _repr_html_(self) -> str:
        from gdpar.render.html import panel_html

        return panel_html(self, page=False)

    def __str__(self) -> str:
        return panel_text(self)

    __repr__ = __str__
