"""What the browser tests share."""

import csv
import io
import subprocess
from urllib.parse import quote, urlencode

from playwright.sync_api import expect

MARKUP = "<b>x</b><img src=x onerror=alert(1)>"
AWKWARD = 'it\'s "50%" & $(echo no) `id` #1?+\\ é'
DROP = """(node, [name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  node.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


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


def drop(page, name, text, target=None):
    (target or page.get_by_role("heading", level=1)).evaluate(DROP, [name, text])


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
