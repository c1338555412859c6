"""The report and MLflow's real UI, in Chromium."""

import signal
import subprocess
from urllib.parse import urljoin, urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from support.processes import answers, command, free_port, program, wait_for

import sweeps
from benchmarks.made_up import made_up_study
from sweeps.results.trained import open_record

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
    page.get_by_text("Exploratory: CADA against ADA").click()
    expect(page.locator("details[open] tbody tr")).to_have_count(7)
    assert errors == [] and [scheme for scheme in requests if scheme != "data"] == ["file"]


CUT_OFF = """() => {
  const width = document.documentElement.clientWidth;
  const cut = (part) => part.getBoundingClientRect().right > width + 1 || part.scrollWidth > part.clientWidth + 1;
  const parts = [...document.querySelectorAll("td, th, img, dd, pre, li")].filter((part) => part.checkVisibility());
  return parts.filter(cut).map((part) => part.textContent).slice(0, 5);
}"""
NINE_DEVICES = dict.fromkeys(["a", "b", "c", *(f"s{number}" for number in range(1, 7))], 30)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """The folders of made-up studies that between them have every kind of table."""
    out = tmp_path_factory.mktemp("reports")
    rules = ["grid={adaptation: [none, CADA], selection: [last, IM, oracle]}", "normalization=MNVM"]
    folders = {
        "paper": made_up_study(out / "paper", 3, ["grid.normalization=[none, MNVM]"]),
        "rules": made_up_study(out / "rules", 3, rules, NINE_DEVICES),
    }
    record, store = open_record(folders["rules"])
    (_, failed), (_, diverged) = (list(record.chain_keys(cell))[1] for cell in (1, 2))
    store.remove(store.stage(failed[-1]))
    store.record_failure(failed[-1], "RuntimeError: " + "a_very_long_name_" * 12)
    changed = store.record(diverged[-1]).model_copy(update={"diverged": True})
    (store.stage(diverged[-1]) / "stage.json").write_text(changed.model_dump_json())
    return {name: sweeps.report(folder) for name, folder in folders.items()}


@pytest.mark.parametrize(
    ("name", "has"),
    [
        ("paper", ["Against the paper"]),
        ("rules", ["What each selection rule costs", "1 failed", "Training diverged", "s6"]),
    ],
)
def test_no_result_is_cut_off_on_a_screen_or_in_print(page, reports, name, has, tmp_path):
    page.goto((reports[name] / "report.html").as_uri())
    page.pdf(path=tmp_path / "printed.pdf", format="A4", margin=dict.fromkeys(("left", "right"), "1cm"))
    printed = subprocess.check_output([program("pdftotext"), "-raw", tmp_path / "printed.pdf", "-"], text=True)
    tests = pd.read_csv(reports[name] / "tests.csv")
    assert all(f"{p:.3g}" in "".join(printed.split()) for p in tests.p.dropna())

    page.evaluate("document.querySelectorAll('details').forEach((details) => { details.open = true })")
    assert all(text in page.inner_text("body") for text in has)
    for media, width in (("screen", 1920), ("screen", 1366), ("screen", 683), ("screen", 375), ("print", 718)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate(CUT_OFF) == [], (media, width)


def test_every_file_can_be_downloaded_from_the_page(page, demo):
    folder = demo[0] / "demo"
    page.goto((folder / "report.html").as_uri())
    downloaded = {}
    for link in page.locator("a[download]").all():
        with page.expect_download() as download:
            link.click()
        downloaded[download.value.suggested_filename] = download.value.path().read_bytes()
        # Chromium drops downloads that come too fast.
        page.wait_for_timeout(150)
    files = [path for kind in ("csv", "tex", "md", "yaml", "pdf") for path in folder.rglob(f"*.{kind}")]
    assert downloaded == {path.name: path.read_bytes() for path in files}


def test_a_finding_leads_to_its_test_and_a_table_sorts_and_filters(page, reports):
    page.emulate_media(color_scheme="dark")
    page.goto((reports["paper"] / "report.html").as_uri())
    expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 28)")
    page.locator("li", has_text="adaptation=CADA differs from ADA").get_by_role("link").click()
    expect(page.locator("tr.found")).to_be_in_viewport()
    expect(page.locator("tr.found")).to_contain_text("adaptation=CADA")

    family = page.locator("details", has_text="Declared: against the baseline")
    family.locator("summary").click()
    family.get_by_role("button", name="Difference").click()
    shown = [float(text.replace("−", "-")) for text in family.locator("[data-heading=Difference]").all_inner_texts()]
    assert shown == sorted(shown) and len(set(shown)) > 5
    family.get_by_role("searchbox").fill("mnvm-cada")
    expect(family.locator("tbody tr:visible")).to_have_count(2)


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
    expect(page.get_by_placeholder("metrics.rmse")).to_have_value("tags.level = 'cell'")
    run_link("MVN-CADA, dependent").click()
    curves_of_all_seeds = urljoin(f"{ui}/", run_link("adapt MVN-CADA, dependent").get_attribute("href"))

    page.goto(f"{ui}/#/experiments/1/runs")
    page.goto(urljoin(f"{ui}/", run_link("Summary").get_attribute("href")))
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html").first.click()
    report = page.frame_locator("iframe")
    report.get_by_role("link", name="Provenance").click()
    expect(report.get_by_role("heading", name="Provenance")).to_be_in_viewport()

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
        "params.seed = '1' and tags.level = 'seed'"
    )
    expect(page.locator(".ag-pinned-left-cols-container .ag-row")).to_have_count(1)
    page.locator(".ag-pinned-left-cols-container .ag-row", has=run_link("MVN-CADA, dependent")).get_by_role(
        "button"
    ).first.click()
    run_link("MVN-CADA, dependent, seed 1").click()
    expect(page.get_by_text("device_b_accuracy")).to_be_visible()
    page.goto(urljoin(f"{ui}/", run_link("adapt MVN-CADA, dependent").get_attribute("href")))
    expect(page.get_by_role("heading", name="adapt MVN-CADA, dependent, seed 1")).to_be_visible()
    page.get_by_role("tab", name="Model metrics").click()
    expect(page.get_by_role("heading", name="critic_loss")).to_be_visible()
    expect(page.locator(".scatterlayer path.js-line").first).to_be_attached()

    # This comes last, since MLflow remembers that charts were shown.
    page.goto(curves_of_all_seeds)
    expect(page.get_by_text("3 matching runs")).to_be_visible()
    expect(page.get_by_role("heading", name="critic_loss")).to_be_visible()
