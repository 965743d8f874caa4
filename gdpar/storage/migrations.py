"""Older files brought up to the current format, one format at a time.

A step rewrites the JSON tree. It uses nothing of gdpar's classes or schema, which change.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter


def _rewritten(tree: Any, change: Callable[[str, Any], tuple[str, Any]]) -> Any:
    """The tree with `change` applied to each tag and its payload, innermost first."""
    if isinstance(tree, list):
        return [_rewritten(item, change) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((tag, payload),) = tree.items()
    if isinstance(payload, dict):
        payload = {name: _rewritten(value, change) for name, value in payload.items()}
    else:
        payload = _rewritten(payload, change)
    return dict([change(tag, payload)])


# Format 1 tags each record with the name of a Python class.
_TAGS_IN_2 = {
    "BayesEstimates": "bayes_estimates",
    "BayesOptions": "bayes_options",
    "Break": "break",
    "Clos": "clos",
    "Coded": "coded_column",
    "Contrast": "covariate_contrast",
    "Convergence": "convergence",
    "Curve": "curve",
    "DeviationTrace": "deviation_trace",
    "Draws": "draws",
    "Estimate": "estimate",
    "Hom": "hom",
    "HyperEstimates": "hyper_estimates",
    "HyperOptions": "hyper_options",
    "Identifiability": "identifiability",
    "LinearEstimates": "linear_estimates",
    "Modulation": "modulation",
    "Network": "network",
    "Note": "note",
    "Override": "override",
    "Panel": "panel",
    "Plan": "plan",
    "Population": "population",
    "Prior": "prior",
    "Provenance": "provenance",
    "Reg": "reg",
    "Rows": "row_counts",
    "Spec": "spec",
    "Table": "table",
    "Test": "test",
    "UnitEffects": "level_effects",
    "VcmOptions": "vcm_options",
    "Verdict": "verdict",
    "WindowTrace": "window_trace",
}
# Fields that have the same value in every file.
_DROPPED_IN_2 = {
    "BayesEstimates": "held_out",
    "LinearEstimates": "held_out",
    "Panel": "schema_version",
    "Table": "spare",
}
_UNCALIBRATED: dict[str, Any] = {
    "verdict": {"verdict": "not_assessed"},
    "finding": "the release that made this report did not judge the predictions",
    "basis": "own rows",
    "tests": [],
    "populations": [],
    **dict.fromkeys(("pvalue", "size", "remedy", "detectable", "explained_by", "overridden")),
    **dict.fromkeys(("labels", "actual", "expected", "slope", "segment", "trace")),
}
_ADDED_IN_2: dict[str, dict[str, Any]] = {
    "Panel": {"calibration": {"calibration": _UNCALIBRATED}, "overlap": None, "residuals": None},
    "Note": {"fix": None},
    "Break": {"kind": "jump"},
    "Coded": {"within": {"tuple": []}},
    "Spec": {"errors": "model"},
    "Table": {"scales": {"dict": []}, "at_once": False, "clocks": {"dict": []}},
    "Reg": {"drift": None, "pattern": None, "applies": True},
    "WindowTrace": {"course_time": None, "course": None},
}


def _from_1(contents: Any) -> Any:
    def change(tag: str, payload: Any) -> tuple[str, Any]:
        if tag in _DROPPED_IN_2:
            del payload[_DROPPED_IN_2[tag]]
        if tag in _ADDED_IN_2:
            payload |= _ADDED_IN_2[tag]
        if tag == "UnitEffects":
            payload["root"] = [[payload.pop("sd")]]
        if tag in ("BayesEstimates", "LinearEstimates"):
            payload["effects"] = [own for own in [payload.pop("units")] if own]
        if tag == "Panel":
            payload["plan_hash"] = _plan_hash_in_1(payload["plan"]["plan"])
        return _TAGS_IN_2.get(tag, tag), payload

    fit = dict(_rewritten(contents, change)["dict"])
    layout = {
        "absorbed": {"tuple": []},
        "unit_effect": True,
        "by_group": False,
    }
    added: dict[str, Any] = {
        "errors": None,
        "runaway": [],
        "separated": None,
        "layout": {"layout": layout},
    }
    fit["outcomes"] = [{"outcome": dict(outcome["dict"]) | added} for outcome in fit["outcomes"]]
    return {"fit": fit | {"watch": None}}


def _plan_hash_in_1(settings: dict[str, Any]) -> str:
    """The hash is of pydantic's JSON, which writes 1e-07 and infinity unlike the json module."""
    return hashlib.sha256(TypeAdapter(dict[str, Any]).dump_json(settings)).hexdigest()[:12]


# By the format that it reads, the step that gives the next one.
STEPS: dict[int, Callable[[Any], Any]] = {1: _from_1}
FORMAT_VERSION = max(STEPS) + 1


def migrated(contents: Any, version: int) -> Any:
    """The contents of a file of that format, in the current one."""
    for older in range(version, FORMAT_VERSION):
        contents = STEPS[older](contents)
    return contents
