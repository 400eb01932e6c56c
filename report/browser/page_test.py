"""The pages, in a browser."""

import functools
import re

import numpy as np
import pytest

import tilewright as tw
from python.tests.onnx_models import AWKWARD_NAMES, awkward_model, floats
from report.browser.chromium import Chromium

BATCH = {"batch": 32}


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Chromium(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    chromium.problems.clear()
    yield chromium
    assert chromium.problems == []


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


def column(browser, section, number):
    return browser.texts(f"#{section} tbody td:nth-child({number})")


def whole(text):
    return int(text.replace(",", ""))


def assert_shows(text, value):
    """That the text is the value, to the digits that it has."""
    digits, unit = re.fullmatch(r"([\d,.]+) ?(.*)", text).groups()
    scale = {"": 1, "B": 1, "KiB": 2**10, "MiB": 2**20, "%": 0.01, "ms": 1e-3, "µs": 1e-6}[unit]
    assert digits.replace(",", "") == f"{value / scale:.{len(digits.partition('.')[2])}f}"


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("fits", [True, False])
def test_the_totals_are_the_reports(browser, page, scheme, fits):
    target = "mk2" if fits else tw.target("mk2", tiles=4, tile_bytes=16384)
    report = tw.estimate(awkward_model(), dims=BATCH, target=target, report=page)
    browser.open(page, scheme)
    assert report["fits"] == fits
    assert browser.texts(".figure strong")[0] == ("Fits" if fits else "Does not fit")
    shown = dict(
        browser.evaluate(
            "[...document.querySelectorAll('[data-key]')].map(n => [n.dataset.key, n.textContent])"
        )
    )
    assert {"seconds", "utilisation", "cycles.total", "cycles.sync", "memory.worst_tile"} <= set(
        shown
    )
    for key, text in shown.items():
        assert_shows(text, functools.reduce(dict.get, key.split("."), report))
    totals = browser.texts("#layers tfoot td")
    assert (whole(totals[3]), whole(totals[5])) == (report["cycles"]["total"], report["macs"])
    parts = [text.split(" ", 1) for text in browser.texts("#memory .row > span")]
    assert len(parts) >= 3
    for kind, text in parts:
        assert_shows(text, report["memory"][f"{kind}_bytes"])
    assert browser.texts("#advice li")
    assert column(browser, "what-if", 1) == [one["field"] for one in report["what_if"]]


def test_the_table_sorts_and_names_stay_text(browser, page):
    report = tw.estimate(awkward_model(), dims=BATCH, report=page)
    browser.open(page)
    cycles = sorted(layer["cycles"] for layer in report["layers"])
    assert list(map(whole, column(browser, "layers", 4))) == cycles[::-1]
    browser.click("#layers th:nth-child(4) button")
    assert list(map(whole, column(browser, "layers", 4))) == cycles
    browser.click("#layers th:nth-child(1) button")
    assert column(browser, "layers", 2) == [layer["name"] for layer in report["layers"]]
    assert set(AWKWARD_NAMES) <= set(column(browser, "layers", 2))
    assert browser.texts("img") == []
    browser.click("#layers input")
    browser.call("Input.insertText", text="SUM(")
    assert column(browser, "layers", 2) == [AWKWARD_NAMES[1]]


def test_a_click_picks_a_tile(browser, page):
    tw.estimate(awkward_model(), dims=BATCH, target=tw.target("mk2", tiles=64), report=page)
    browser.open(page)
    for corner, tile in (((0.99, 0.99), "63"), ((0.01, 0.01), "0")):
        browser.click("#tiles canvas", corner)
        assert browser.evaluate("document.querySelector('#tiles input').value") == tile
        assert "of 624 KiB" in browser.texts("#picked")[0]


def test_a_drag_zooms_the_timeline(browser, page):
    tw.estimate(awkward_model(), dims=BATCH, report=page)
    browser.open(page)
    picture = "document.querySelector('#timeline canvas').toDataURL()"
    before = browser.evaluate(picture)
    browser.drag("#timeline canvas", (0.4, 0.3), (0.6, 0.3))
    assert browser.evaluate(picture) != before


def test_a_pipeline_shows_each_stage(browser, page):
    report = tw.estimate(awkward_model(), dims=BATCH, chips=2, report=page)
    browser.open(page)
    assert len(browser.texts("#tiles option")) == 2
    cycles = [stage["cycles"] for stage in report["stages"]]
    assert list(map(whole, column(browser, "timeline", 3))) == cycles


def test_training_adds_the_loss_curve(browser, page):
    session = tw.TrainingSession(awkward_model(), tw.CrossEntropy("y"), tw.SGD(lr=0.1))
    feeds = {"x": floats(8, 64), "labels": np.arange(8)}
    losses = [session.step(feeds)["loss"] for _ in range(3)]
    session.write_report(page)
    browser.open(page)
    assert browser.texts("#loss p") == [f"From {losses[0]:#.4g} to {losses[2]:#.4g}, by step 3."]


def test_compare_adds_each_layers_error(browser, page):
    comparison = tw.compare(awkward_model(), {"x": floats(8, 64)}, report=page)
    browser.open(page)
    rows = comparison["layers"] + comparison["outputs"]
    assert column(browser, "errors", 2) == [row["name"] for row in rows]
    shown = list(map(float, column(browser, "errors", 5)))
    assert shown == [float(f"{row['error']:.1e}") for row in rows]


def test_a_model_on_the_host_has_a_page(browser, page):
    tw.InferenceSession(awkward_model(), dims=BATCH, backend="host").write_report(page)
    browser.open(page)
    assert "on the host" in browser.texts("header p")[0]


def test_a_sweep_has_its_plots_and_rows(browser, page):
    tw.sweep(awkward_model(), {"tile_bytes": [16384, 65536, 131072]}, dims=BATCH, report=page)
    browser.open(page)
    assert len(browser.texts("#pareto canvas")) == 2
    assert column(browser, "points", 2) == ["no", "yes", "yes"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_mesh_shows_its_routers_links_and_channels(browser, page, scheme):
    report = tw.estimate(awkward_model(), dims=BATCH, target="n150", report=page)
    browser.open(page, scheme)
    assert "The torus of 10 by 12 routers" in browser.texts("#tiles h3")
    assert f"{report['busy']['network']:.1%}" in browser.texts("#tiles .row.faint")[-1]
    # The middle of the router at (5, 1).
    browser.evaluate("""{
        const canvas = document.getElementById('network');
        const pitch = canvas.clientHeight / 12;
        canvas.redraw();
        canvas.onmousemove({offsetX: canvas.clientWidth / 2 + pitch / 2, offsetY: 1.5 * pitch});
    }""")
    assert re.match(
        r"Router \(5, 1\)\s+DRAM channel: .*\s+Link right", browser.texts("#tooltip")[0]
    )


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_language_model_has_its_answers_and_curves(browser, page, scheme):
    config = page.with_name("model.json")
    config.write_text('{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 512}')
    report = tw.LanguageModel(config, target="n300", chips=2).estimate(report=page)
    browser.open(page, scheme)
    assert_shows(browser.texts("#language strong")[0], report["first_token_seconds"])
    assert len(browser.texts("#language canvas")) == 2
    assert browser.texts("#sharing li") == [report["sharing"]]
    by_batch = browser.evaluate("readData('curves').by_batch")
    assert [point["batch"] for point in by_batch][:3] == [1, 2, 4]
    assert by_batch[0]["tokens_per_second"] < by_batch[-1]["tokens_per_second"]


def test_the_tree_of_modules_opens(browser, page):
    model = awkward_model()
    for node, name in zip(
        model.graph.node, ("/a/a.0/MatMul", "/a/a.1/MatMul", "/b/MatMul"), strict=True
    ):
        node.name = name
    report = tw.estimate(model, dims=BATCH, report=page)
    browser.open(page)
    browser.evaluate(
        "document.querySelectorAll('#rollups details').forEach(n => {n.open = true; n.ontoggle()})"
    )
    assert sorted(browser.texts("#rollups .twigs .label")) == ["0", "1"]
    assert report["validation"] in browser.texts("#validation")[0]
