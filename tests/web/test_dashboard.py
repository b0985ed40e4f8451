import contextlib
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from hinrec_stream.jobs.training import train
from hinrec_stream.simulation import simulate

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=\"document.title='taken'\"><b>bold</b>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser(chromium):
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(http_credentials={"username": "me", "password": "to-look"}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        yield page
        assert errors == []


def event(kind, user, post, **fields):
    return {"type": kind, "user": user, "post": post, **fields}


def test_every_panel_fills_and_nothing_comes_from_elsewhere(server, page):
    async def learn_topics():
        engine = server.service.engine
        engine.activate("topics", train("topics", engine.snapshot("topics"), server.service.settings))

    events = list(simulate(4000))
    server.send(*events)
    server.run(learn_topics())
    user = [event["user"] for event in events if event["type"] == "like"][-1]
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(f"{server.url}/#user={user}")
    expect(page.locator("#condition")).to_have_text("live")
    expect(page.locator("#totals")).to_contain_text("4,000")
    expect(page.locator("#items li")).to_have_count(20)
    shown = page.locator("#items li").evaluate_all("items => items.map((item) => item.dataset.post)")
    assert shown == server.ask(f"/recommendations/{user}").posts
    for part in ("#items .reason", "#topics .row", "#interest .row", "#authorities .row", "#actions .row", ".job"):
        expect(page.locator(part).first).to_be_visible()
    expect(page.locator(".chart polyline")).to_have_count(4)
    neighbour = page.locator(".neighbour").first
    expect(neighbour.locator(".part")).to_have_count(5)
    name = neighbour.locator("title").text_content().split("\n")[0]
    neighbour.click()
    expect(page.locator("#user")).to_have_value(name)
    assert all(url.startswith(server.url) for url in requests)
    assert complaints == []


def test_the_list_follows_its_user_and_explains_what_left(server, page):
    page.goto(f"{server.url}/#user=bo")
    expect(page.locator("#items")).to_contain_text("Nothing to list yet")
    server.send(event("post", "ann", "p1", text="first"), event("post", "cy", "p2", text="second"))
    expect(page.locator("#items .text")).to_have_count(2)
    server.send({"type": "block", "user": "bo", "target": "ann"})
    expect(page.locator("#items .text")).to_have_text(["second"])
    page.fill("#post", "p1")
    page.click("#why button")
    expect(page.locator("#verdict")).to_contain_text("block")
    server.stop()
    expect(page.locator("#condition")).to_have_text("unreachable")


def test_markup_stays_text(server, page):
    reader, twin = f"reader{MARKUP}", f"twin{MARKUP}"
    server.send(
        *(event("post", MARKUP, f"{number}{MARKUP}", text=f"{number}{MARKUP}") for number in (1, 2)),
        *(event("like", user, f"1{MARKUP}") for user in (reader, twin)),
        event("like", twin, f"2{MARKUP}"),
    )
    server.ask("/events", MARKUP.encode())
    page.goto(f"{server.url}/#{urlencode({'user': reader})}")
    for panel in ("#items .text", "#authorities", "#letters", "#active", "#actions", "#trust"):
        expect(page.locator(panel)).to_contain_text(MARKUP)
    page.locator("#items .id").first.click()
    expect(page.locator("#verdict")).not_to_be_empty()
    assert (page.title(), page.locator("main img").count()) == ("hinrec", 0)


def test_the_dashboard_opens_with_its_token(start, page):
    page.goto(start({"http.dashboard_token": "to-look"}).url)
    expect(page.locator("#condition")).to_have_text("live")


def test_a_page_on_another_origin_can_neither_post_nor_read(server, page, tmp_path):
    (tmp_path / "index.html").write_text("<title>elsewhere</title>")
    with contextlib.chdir(tmp_path), HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as elsewhere:
        threading.Thread(target=elsewhere.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{elsewhere.server_port}/")
        outcome = page.evaluate(
            """async (url) => {
                await fetch(`${url}/events`, {method: "POST", mode: "no-cors", body: '{"type":"protect","user":"bo"}'})
                    .catch(() => null);
                return fetch(`${url}/recommendations/bo`).then(() => "read", () => "refused");
            }""",
            server.url,
        )
        page.close()
        elsewhere.shutdown()
    assert (outcome, server.ask("/health").json["events"]) == ("refused", 0)
    assert b'route="/events",status="403"' in server.ask("/metrics").body
