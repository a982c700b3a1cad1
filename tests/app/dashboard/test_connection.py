"""The dashboard and its server: keys, outages, slow answers, and the files themselves."""

import json
import os

import pytest
from playwright.sync_api import expect

from tests.app.dashboard.browsing import (
    button,
    cells,
    download,
    figure,
    open_session,
    path_of,
    run_commands,
)
from tests.neighbours import NGINX, proxied
from tests.server import Server

ADMIN_KEY, CLIENT_KEY = "sécret-admin-key-0123456789", "client-key-0123456789abcdef"


def test_the_key_is_asked_for_once_and_stays_out_of_sight(page, tmp_path, tolerated):
    tolerated.append("status of 40[13]")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    with Server(tmp_path, admin_key=ADMIN_KEY, client_key=CLIENT_KEY) as server:
        page.goto(server.url)
        for key, complaint in [("wrong", "did not accept"), (CLIENT_KEY, "needs the admin key")]:
            expect(page.get_by_label("Admin key")).to_be_focused()
            page.keyboard.type(f"{key}\n")
            expect(page.get_by_role("alert")).to_contain_text(complaint)
        page.keyboard.type(f"{ADMIN_KEY}\n")

        shell = os.environ | {"NEXTARM_ADMIN_KEY": ADMIN_KEY}
        run_commands(page, env=shell)
        page.get_by_role("link", name="headline").click()
        page.reload()
        run_commands(page, env=shell)
        assert [row["unit"] for row in download(page, "Download log")] == ["visitor-1"]

        assert "admin-key" not in page.content() + page.url + "".join(addresses)
        assert page.evaluate("() => [localStorage.length, document.cookie]") == [0, ""]
        page.get_by_role("link", name="Sessions").click()
        button(page, "Forget key").click()
        expect(page.get_by_label("Admin key")).to_be_visible()
        page.close()  # before its server


def test_the_list_fills_pages_and_outlives_its_server(page, own_server, tolerated):
    tolerated.append("net::ERR_")
    page.goto(own_server.url)
    assert json.loads(run_commands(page)[0])["name"] == "headline"
    names = ["headline", *(f"test {number:02} &?" for number in range(60))]
    with own_server.client() as client:
        for name in names[1:]:
            client.put(path_of(name), json={"arms": ["a", "b"]})
    for link, shown in [("Next", names[25:50]), ("Next", names[50:]), ("Previous", names[25:50])]:
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.get_by_role("rowheader")).to_have_text(shown)

    own_server.kill()
    expect(page.get_by_role("status")).to_contain_text("The server cannot be reached.")
    assert len(cells(page, "Sessions")) == 25
    own_server.start()
    expect(page.get_by_role("status")).to_be_hidden()


def test_a_failed_actions_error_goes_when_the_server_is_back(page, server, client, tolerated):
    tolerated.append("net::ERR_")
    client.put(path_of("away"), json={"arms": ["a", "b"]})
    open_session(page, server, "away")
    expect(figure(page, "Decisions")).to_have_text("0")
    page.context.set_offline(True)
    button(page, "Download log").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_requests_do_not_pile_up_or_outlive_their_page(page, server, client):
    client.put(path_of("slow"), json={"arms": ["a", "b"]})
    held = []
    page.clock.install()
    page.route(f"**{path_of('slow')}", lambda route: held.append(route))
    with page.expect_request(f"**{path_of('slow')}"):
        open_session(page, server, "slow")
    page.clock.run_for(20_000)
    page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")
    page.wait_for_timeout(100)
    assert len(held) == 1

    held[0].continue_()
    expect(figure(page, "Decisions")).to_have_text("0")
    page.get_by_role("link", name="Studies").click()
    expect(page.get_by_role("link", name="New study")).to_be_visible()
    before = len(held)
    page.clock.run_for(60_000)
    page.wait_for_timeout(100)
    assert len(held) == before


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_the_pages_work_under_a_path_of_a_proxy_with_tls(page, server, client, tmp_path):
    with proxied(server, tmp_path) as address:
        page.goto(f"{address}#/plan")
        button(page, "Try an example").click()
        assert len(cells(page, "Runs")) == 16
        page.get_by_role("link", name="API").click()
        try_out_the_api(page)
        page.goto(f"{address}#/session?name=tried+out")
        assert address in page.locator(".snippet code").first.text_content()
        page.close()  # or its next request would find the proxy gone
    assert client.get(path_of("tried out")).status_code == 200


def try_out_the_api(page):
    operation = page.locator(".opblock", has_text="Create a session")
    operation.get_by_text("Create a session").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_placeholder("name").fill("tried out")
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table tbody .response-col_status")).to_have_text(
        "201"
    )


def test_files_forbid_foreign_code_and_framing_and_are_never_stale(client):
    for path in ("/", "/static/js/main.js", "/static/index.html", "/static/plotly.min.js"):
        headers = client.get(path).raise_for_status().headers
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert headers["cache-control"] == "no-cache"
    unchanged = client.get("/static/plotly.min.js", headers={"if-none-match": headers["etag"]})
    assert unchanged.status_code == 304


def test_only_the_dashboard_is_served(client):
    for path in ("/static/%2e%2e/main.py", "/static/js", "/static/widgetbundle.js"):
        assert client.get(path).status_code == 404
