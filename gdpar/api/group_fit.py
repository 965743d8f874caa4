"""One group's view of a fit in which the groups share Delta."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from gdpar.api.fit import Fit, Interval
from gdpar.core.table import as_frame

if TYPE_CHECKING:
    from gdpar.api.refit import Refit


class GroupFit(Fit):
    """`joint` is the whole fit, and is what `save`, `idata`, `monitor` and further refits use."""

    def __init__(self, joint: Fit, code: int) -> None:
        super().__init__(joint._fitted, joint.report, joint.timings)
        group = joint._fitted.table.group
        assert group is not None
        self.joint, self._column, self._label = joint, group.name, group.labels[code]
        self._rows = group.codes[joint._fitted.table.user_order()[0]] == code
        first = next(iter(joint.report.coordinates.values()), joint.report)
        self.report = first.groups.get(self._label, joint.report)

    @cached_property
    def theta_ref(self) -> pd.DataFrame:
        return self.joint.theta_ref.xs(self._label, level=1)

    @cached_property
    def theta(self) -> pd.DataFrame:
        return self.joint.theta[self._rows]

    @cached_property
    def delta(self) -> pd.DataFrame:
        return self.joint.delta[self._rows]

    @cached_property
    def deviation(self) -> pd.DataFrame:
        whole = self.joint.deviation
        return whole if self._fitted.table.unit else whole[self._rows]

    def predict(
        self, new: Any, interval: Interval | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        return self.joint.predict(
            as_frame(new).assign(**{self._column: self._label}), interval, level
        )

    def save(self, path: Any) -> None:
        self.joint.save(path)

    def remedy(self, subgroup: Any = "apart") -> "Refit":
        return self.joint.remedy(subgroup)
