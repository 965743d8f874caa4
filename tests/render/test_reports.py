"""The HTML, Markdown, JSON and terminal reports."""

import json
import re
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import numpy as np
import pandas as pd
import panels
import pytest
from markdown_it import MarkdownIt
from statsmodels.datasets import nile

from gdpar import gdpar
from gdpar.core import words
from gdpar.render.json_report import schema

PUBLISHED = Path(__file__).parents[2] / "docs" / "report.schema.json"
MARKUP = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=1>',
    r"$\frac{a$ \$b &amp;",
    "*a* _b_ `c` | [d](e)",
    "# ~~f~~ {{ 7*7 }} 売上",
]
CASES = {
    "pass": panels.plain,
    "fail": panels.failing,
    "not converged": panels.stalled,
    "dates": lambda: panels.failing(times=pd.date_range("2020-01-01", periods=100, tz="CET")),
    "groups": lambda: panels.grouped([1, 2.5, pd.Timestamp("2020-01-01"), ("a", 1), "z"]),
    "overridden": lambda: panels.stalled().override("reg", "pass", "one day only"),
}


class Page(HTMLParser):
    """What a browser would see: the tags, their attributes and the visible text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += f"{data} "

    def drawn_text(self):
        images = [value.split(",")[1] for name, value in self.attributes if name == "src"]
        return ["".join(ElementTree.fromstring(b64decode(svg)).itertext()) for svg in images]


def from_markdown(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


@pytest.fixture(scope="module")
def harmless():
    report = panels.grouped(["a", "dose"]).but(**dict(panels.failing()) | {"groups": {}})
    return Page(report.to_html()), from_markdown(report.to_markdown())


def test_html_and_markdown_hold_the_whole_story(harmless):
    expected = [
        "INVALID",
        "averages two sub-populations",
        "found along dose, p < 0.001",
        "Refit without dose.",
        "dose bends: add s(dose).",
        "1968 to 1973",
        "3.30 to 3.70",
        "row-7",
        "2 dropped",
        "0123abcd",
        "4567cdef89ab",
    ]
    for page in harmless:
        assert [text for text in expected if text not in " ".join(page.text.split())] == []


def test_html_needs_nothing_else(harmless):
    page = harmless[0]
    addresses = [value for name, value in page.attributes if name in ("src", "href")]
    assert len(addresses) == 4
    assert all(address.startswith("data:image/svg+xml") for address in addresses)
    assert not {"script", "link", "iframe"} & set(page.tags)
    assert not re.search(r"url\(|@import", page.text)


def test_notebook_styles_stay_inside_the_report():
    fragment = panels.plain()._repr_html_()
    assert not {"html", "body"} & set(Page(fragment).tags)
    css = re.sub(r"/\*.*?\*/|:is\(.*?\)", "", re.search("<style>(.*)</style>", fragment, re.S)[1])
    selectors = [s.strip() for rule in re.findall(r"([^{}]+)\{", css) for s in rule.split(",")]
    assert {s.split()[0] for s in selectors} == {".gdpar", "@media"}


@pytest.mark.parametrize("name", MARKUP)
def test_markup_stays_text(name, harmless):
    report = panels.failing(name)
    pages = Page(report.to_html()), from_markdown(report.to_markdown())
    for page, reference in zip(pages, harmless):
        assert page.tags == reference.tags
        assert page.text.count(name) == reference.text.count("dose")
    assert sum(name[:20] in text for text in pages[0].drawn_text()) == 3


def test_control_characters_reach_no_output():
    name = "a\x1b[31m\n\u202eb"
    report = panels.grouped(["a", name], name).override("hom", "caution", name)
    for text in (str(report), report.to_markdown(), report.to_html()):
        assert r"a\x1b[31m\n\u202eb" in text.replace("\\\\", "\\").replace(r"\[", "[")
        assert not {"\x1b", "\u202e"} & set(text)


@pytest.mark.parametrize("method", ["to_json", "to_markdown", "to_html"])
def test_rows_appear_only_when_asked_for(method):
    report = panels.failing()
    render = getattr(report.but(reg=panels.plain().reg, curves=[]), method)
    assert set(re.findall(r"row-\d+", render())) == {"row-7"}
    assert len(set(re.findall(r"row-\d+", render(rows=True)))) == 100
    assert "0.875" in render(rows=True)


def test_an_override_shows_both_verdicts():
    report = panels.plain().override("reg", "fail", "the assay changed")
    for text in (str(report), report.to_markdown(), report.to_html()):
        assert "overridden from Pass: the assay changed" in " ".join(text.split())


def test_the_headline_names_every_failure_of_the_mean_and_no_other():
    failing = panels.failing()
    assert "averages two sub-populations, two regimes and mixes" in " ".join(str(failing).split())
    spread = panels.plain(reg=failing.reg)
    top = spread.but(coordinates={"mu": panels.plain(), "sigma": spread})
    assert str(top).startswith("INVALID: REG fails, so do not rely on the reference 2")


def test_a_fit_that_did_not_converge_says_why():
    report = panels.stalled()
    for text in (str(report), report.to_markdown(), Page(report.to_html()).text):
        assert "NOT ASSESSED" in text
        assert "Separation: x predicts perfectly" in text


def test_many_groups_lead_with_the_alarm():
    report = panels.grouped([f"site {k}" for k in range(1000)])
    for text in (str(report), report.to_markdown(), Page(report.to_html()).text):
        assert re.findall(r"site \d+", text)[:3] == ["site 999", "site 999", "site 0"]
    assert "| REG | 999 | 0 | 1 | 0 |" in report.to_markdown()
    assert max(map(len, str(report).splitlines())) <= 80


def test_chance_alarms_among_many_groups_get_no_plot():
    report = panels.grouped([f"site {k}" for k in range(1000)])
    weak = panels.plain(reg=panels.failing().reg.but(pvalue=0.004))
    text = Page(report.but(groups=report.groups | {"site 5": weak}).to_html()).text
    assert "site 999: REG" in text
    assert "site 5: REG" not in text


def test_published_schema_is_current():
    command = f"python -m gdpar.render.json_report > docs/{PUBLISHED.name}"
    assert json.loads(PUBLISHED.read_text()) == schema(), f"Run: {command}"


@pytest.mark.parametrize("rows", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_json_follows_the_schema(case, rows):
    report = CASES[case]()
    document = json.loads(report.to_json(rows=rows), parse_constant=pytest.fail)
    jsonschema.validate(document, schema())
    assert document["verdict"] == report.verdict
    document["hom"]["verdict"] = "fine"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, schema())


def test_the_nile_report():
    report = gdpar("volume ~ 1", nile.load_pandas().data, time="year").report
    jsonschema.validate(json.loads(report.to_json(rows=True)), schema())
    html = report.to_html()
    assert html == report.to_html()
    assert "averages two regimes" in Page(html).text
    assert any("P(change)" in text for text in Page(html).drawn_text())


@pytest.mark.parametrize(
    ("share", "text"),
    [(0.28, "28%"), (0.003, "0.3%"), (0.997, "99.7%"), (0.9996, "99.96%"), (1, "100%")],
)
def test_a_small_part_is_never_shown_as_nothing(share, text):
    assert words.share(share) == text


def test_rows_of_a_group_without_an_alarm_have_blank_cells(data):
    moved = 4 * ((data.site == "a") & (data.t > 200)) + 9 * ((data.site == "b") & (data.t % 2 > 0))
    report = gdpar("y ~ x1 + x2", data.assign(y=data.y + moved), time="t", group="site").report
    rows = report.to_markdown(rows=True).split("By row")[1]
    assert "|  |" in rows and "nan" not in rows
    assert "NaN" not in report.to_json(rows=True)


def test_a_pass_beside_a_tiny_pvalue_speaks_of_size(rng):
    d = pd.DataFrame({"t": np.arange(20_000), "y": rng.normal(size=20_000)})
    report = gdpar("y ~ 1", d.assign(y=d.y + 0.09 * (d.t > 10_000)), time="t").report
    assert report.reg.verdict == "pass" and report.reg.pvalue < 1e-4
    for text in (report.to_html(), report.to_markdown()):
        assert "what it shows is too small to matter" in text
