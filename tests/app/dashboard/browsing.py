"""What the browser tests share."""

import csv
import io
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from urllib.parse import quote, urlencode

from playwright.sync_api import expect

MARKUP = "<b>x</b><img src=x onerror=alert(1)>"
AWKWARD = 'it\'s "50%" & $(echo no) `id` #1?+\\ é'
_FILES = TemporaryDirectory(prefix="nextarm-drops-")


def path_of(name):
    return f"/v1/sessions/{quote(name, safe='')}"


def open_session(page, server, name):
    page.goto(f"{server.url}/#/session?{urlencode({'name': name})}")


def play(client, name, rewards, rounds=4, count=100):
    """Traffic in which each arm's rewards cycle through its list in `rewards`."""
    turns = dict.fromkeys(rewards, 0)
    for _ in range(rounds):
        batch = client.post(f"{path_of(name)}/batch", json={"count": count}).raise_for_status()
        observations = []
        for made in batch.json()["decisions"]:
            cycle = rewards[made["arm"]]
            reward = cycle[turns[made["arm"]] % len(cycle)]
            turns[made["arm"]] += 1
            observations.append({"decision": made["decision"], "reward": reward})
        client.post(f"{path_of(name)}/observations", json=observations).raise_for_status()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def unfold(page, title):
    page.locator("summary", has_text=title).click()


def label(page, text):
    return page.get_by_label(text, exact=True)


def drop(page, name, text, target=None):
    """Drags a file from the disk onto the page, as the browser's own input and not as a script."""
    file = Path(mkdtemp(dir=_FILES.name)) / name
    file.write_text(text, encoding="utf-8")
    target = target or page.locator(".drop")
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    data = {"items": [], "files": [str(file)], "dragOperationsMask": 1}
    devtools = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "data": data, **place})
    devtools.detach()
    return file


def roles(page):
    """What each column's control shows."""
    controls = page.get_by_role("group", name="Columns").get_by_role("combobox")
    shown = "all => all.map(each => [each.ariaLabel, each.selectedOptions[0].text])"
    return {name.removeprefix("Role of "): role for name, role in controls.evaluate_all(shown)}


def agree(page, verb):
    page.get_by_role("dialog").get_by_role("button", name=verb).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def advice(page):
    return page.get_by_role("region", name="Advice")


def percent(text):
    return float(text.removesuffix("%").replace("−", "-")) / 100


def row_of(page, name):
    return page.get_by_role("row").filter(has=page.get_by_text(name, exact=True))


def figure(page, label):
    term = page.get_by_role("term").get_by_text(label, exact=True)
    return page.locator(".figures > div").filter(has=term).locator(".figure")


def cells(page, table):
    rows = page.get_by_role("table", name=table, exact=True).locator("tbody tr")
    expect(rows.first).to_be_visible()
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.textContent))")


def traces(page, description):
    """What a chart has drawn, once it has."""
    chart = page.get_by_role("img", name=description)
    expect(chart.locator(".trace").first).to_be_attached()
    return chart.evaluate("node => node.data")


def download(page, name):
    """The rows of the CSV file that this button saves."""
    with page.expect_download() as started:
        button(page, name).press("Enter")
    text = started.value.path().read_bytes().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def run_commands(page, **options):
    """Pastes every command on the page into a shell, and returns what each printed."""
    commands = page.locator(".snippet code")
    expect(commands.first).to_be_visible()
    return [
        subprocess.run(["sh", "-c", command], capture_output=True, check=True, **options).stdout
        for command in commands.all_text_contents()
    ]


def type_across(page, *texts):
    """Types each text, with Tab between them."""
    for place, text in enumerate(texts):
        if place:
            page.keyboard.press("Tab")
        page.keyboard.type(text)


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def assert_fits_the_screen(page):
    """Charts follow a change of size a frame later, so this waits."""
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def assert_in_view_on_a_phone(page, *targets):
    """The page fits a narrow screen, and none of the targets is pushed off its side."""
    page.set_viewport_size({"width": 320, "height": 640})
    assert_fits_the_screen(page)
    for target in targets:
        box = target.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= 320
