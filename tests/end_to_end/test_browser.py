"""The report and MLflow's real UI, in Chromium."""

import signal
import subprocess
from urllib.parse import urljoin, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from support.processes import answers, command, free_port, program, wait_for

# Chromium otherwise looks up its maker's hosts at every start.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        yield browser.new_page(viewport={"width": 1500, "height": 900})
        browser.close()


def test_the_report_works_offline(page, demo):
    errors, requests = [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(urlsplit(request.url).scheme))
    page.goto((demo[0] / "demo" / "report.html").as_uri())
    expect(page.locator("table").first.locator("tbody tr")).to_have_count(11)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 10
    page.get_by_text("Family: CADA against ADA").click()
    expect(page.locator("details[open] tbody tr")).to_have_count(7)
    assert errors == [] and [scheme for scheme in requests if scheme != "data"] == ["file"]


@pytest.fixture
def ui(demo):
    port = free_port()
    server = subprocess.Popen(command("ui", "--out", demo[0], "--port", port))
    try:
        wait_for(lambda: answers(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        server.send_signal(signal.SIGTERM)
        server.wait(60)
        wait_for(lambda: not answers(port), 30)


def test_mlflow_opens_on_the_runs_and_filters_compares_and_shows_curves_and_the_report(page, ui):
    def search(text):
        page.get_by_placeholder("metrics.rmse").fill(text)
        page.get_by_placeholder("metrics.rmse").press("Enter")

    def run_link(name):
        return page.get_by_role("link", name=name, exact=True)

    page.goto(ui)
    expect(page.get_by_text("target_accuracy_mean").first).to_be_visible()
    run_link("Summary").click()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html").first.click()
    expect(page.frame_locator("iframe").get_by_role("heading", name="Findings")).to_be_visible()

    page.goto(f"{ui}/#/experiments/1/runs")
    search("params.normalization = 'MVN' and tags.level = 'cell'")
    expect(page.locator(".ag-pinned-left-cols-container .ag-row")).to_have_count(6)
    page.locator(".ag-header-select-all input").first.check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_text("Comparing 6 Runs")).to_be_visible()
    expect(page.locator(".parcoords .axis-title").first).to_be_attached()

    page.goto(f"{ui}/#/experiments/1/runs")
    search(
        "params.normalization = 'MVN' and params.adaptation = 'CADA' and params.setting = 'dependent' and "
        "params.seed = '1'"
    )
    expect(page.locator(".ag-pinned-left-cols-container .ag-row")).to_have_count(1)
    page.locator(".ag-pinned-left-cols-container .ag-row", has=run_link("MVN-CADA, dependent")).get_by_role(
        "button"
    ).first.click()
    run_link("MVN-CADA, dependent, seed 1").click()
    expect(page.get_by_text("device_b_accuracy")).to_be_visible()
    page.goto(urljoin(f"{ui}/", run_link("adapt").get_attribute("href")))
    expect(page.get_by_role("heading", name="adapt MVN-CADA, dependent, seed 1")).to_be_visible()
    page.get_by_role("tab", name="Model metrics").click()
    expect(page.get_by_role("heading", name="critic_loss")).to_be_visible()
    expect(page.locator(".scatterlayer path.js-line").first).to_be_attached()
