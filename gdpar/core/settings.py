"""The base of the settings objects that users fill in."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from gdpar.core.errors import InputError, unknown


class Settings(BaseModel):
    """Frozen, typed settings whose mistakes raise an `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __init__(self, **values: Any) -> None:
        kind, fields = type(self).__name__, type(self).model_fields
        for name in values.keys() - fields.keys():
            raise unknown(f"{kind} setting", name, fields)
        try:
            super().__init__(**values)
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise InputError(f"Invalid {kind}. {'; '.join(causes)}.") from None
