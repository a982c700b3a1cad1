"""The page for a pool of arms, against closed forms and against its own curl command."""

import json
import math

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.app.dashboard.browsing import (
    AWKWARD,
    MARKUP,
    assert_in_view_on_a_phone,
    button,
    cells,
    download,
    drop,
    figure,
    label,
    percent,
    run_commands,
    traces,
)

DOSES = np.linspace(-1, 1, 5)


@pytest.fixture
def pool(page, server):
    page.goto(f"{server.url}/#/pool")
    return page


def solve(page):
    button(page, "Find the design").click()
    return cells(page, "Weights")


def variances(page):
    """Each arm's, in the pool's order, and the bound that is drawn."""
    points = [
        pair
        for dots in traces(page, "variance against")
        for pair in zip(dots["x"], dots["y"], strict=True)
    ]
    chart = page.get_by_role("img", name="variance against")
    return [y for _, y in sorted(points)], chart.evaluate("node => node.layout.shapes[0].y0")


def test_a_parabolas_designs_are_shown_with_their_proofs(pool):
    button(pool, "Try an example").click()
    expect(pool.get_by_text("Proven optimal")).to_be_visible()
    assert [[row[0], *row[2:4]] for row in cells(pool, "Weights")[:3]] == [
        [name, "33.3%", "34"] for name in ("none", "medium", "highest")
    ]
    expect(figure(pool, "Pulls")).to_have_text("102")
    found, bound = variances(pool)
    assert found == pytest.approx(3 - 4.5 * DOSES**2 + 4.5 * DOSES**4, abs=1e-4) and bound == 3
    assert len(download(pool, "Download the run sheet")) == 102

    label(pool, "Budget").fill("42")
    for criterion, ends, value in [("A:", 0.25, 8), ("E:", 0.2, 5)]:
        pool.get_by_label(criterion).check()
        weights = [ends, 1 - 2 * ends, ends]
        rows = solve(pool)[:3]
        assert [percent(row[2]) for row in rows] == pytest.approx(weights, abs=1e-3)
        assert [int(row[3]) for row in rows] == [math.ceil(42 * w - 1e-9) for w in weights]
        found, bound = variances(pool)
        assert [*found[::2], bound] == pytest.approx([value] * 4, rel=1e-3) and found[1] < bound
    (answer,) = map(json.loads, run_commands(pool))
    assert [arm["pulls"] for arm in answer["support"]] == [9, 26, 9]
    assert_in_view_on_a_phone(pool, pool.get_by_role("columnheader", name="Pulls"))


def test_pasted_json_and_a_dropped_file_give_commands_that_run(pool, tolerated):
    tolerated.append("status of 422")
    label(pool, "Arms").fill(json.dumps({MARKUP: [1, 0], AWKWARD: [0, 1], "weak": [0.1, 0.1]}))
    pool.reload()
    assert [row[0] for row in solve(pool)] == [MARKUP, AWKWARD, "weak"]
    assert [arm["arm"] for arm in json.loads(run_commands(pool)[0])["support"]] == [MARKUP, AWKWARD]
    assert pool.locator("main :is(b, img)").count() == 0

    file = drop(pool, 'it\'s "my" pool;1.csv', "id;a;b\n701;1;0\n702;0;1\n703;0,5;0,5\n")
    expect(label(pool, "Arms")).to_have_value("")
    assert [row[0] for row in solve(pool)] == ["701", "702", "703"]
    answer = json.loads(run_commands(pool, cwd=file.parent)[0])
    assert [arm["pulls"] for arm in answer["support"]] == [50, 50]

    for text, complaint in [("[[1, 2], [3", "starts like JSON"), ("1,2\n3,4\n5,x", "'x'")]:
        label(pool, "Arms").fill(text)
        button(pool, "Find the design").click()
        expect(pool.get_by_role("alert")).to_contain_text(complaint)
