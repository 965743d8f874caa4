"""The report as JSON, and its schema, which `python -m gdpar.render.json_report` prints."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from gdpar.core.columns import plain
from gdpar.core.records import Label, Panel, Record
from gdpar.render.grids import row_frame


class RowData(Record):
    """Each row's class, regime and subgroup. Present only when asked for."""

    index: list[Label]
    columns: dict[str, list[Label]]


class _Schema(GenerateJsonSchema):
    def float_schema(self, schema: Any) -> dict[str, Any]:
        """JSON has no infinity or NaN, so they are written as null."""
        return super().float_schema(schema) | {"type": ["number", "null"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        return True

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])


def panel_json(panel: Panel, rows: bool = False) -> str:
    text = panel.model_dump_json(indent=2)
    if not rows:
        return text
    frame = row_frame(panel)
    columns = {name: column.tolist() for name, column in frame.items()}
    data = RowData(index=list(map(plain, frame.index)), columns=columns)
    whole = json.loads(text) | {"row_data": json.loads(data.model_dump_json())}
    return json.dumps(whole, indent=2, ensure_ascii=False)


def schema() -> dict[str, Any]:
    panel, rows = (
        model.model_json_schema(mode="serialization", schema_generator=_Schema)
        for model in (Panel, RowData)
    )
    head = {"$schema": _Schema.schema_dialect, "title": "gdpar report"}
    return head | panel | {"properties": {"row_data": rows}}


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
