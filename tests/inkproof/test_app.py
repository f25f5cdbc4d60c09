"""The Streamlit app, in Chromium."""

import re
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from huggingface_hub.constants import HF_HOME
from PIL import Image
from platformdirs import user_cache_path
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from benchmarks.printed import render_letter
from benchmarks.traffic import insert_decisions, simulate_traffic
from sigmodels.signers.database import Database
from sigmodels.storage.workspace import Workspace
from tests.support.command import run_inkproof
from tests.support.serving import run_server
from tests.support.signatures import encode_image, make_scan
from tests.support.workspace_client import WorkspaceClient, encode_pages

expect.set_options(timeout=40_000)
USER_HEADER = "X-Forwarded-Email"
FOREIGN_ORIGIN = "https://a.example"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    client = WorkspaceClient(tmp_path_factory.mktemp("app"))
    login = "--user-header", USER_HEADER, "--supervisor", "Chief"
    home = tmp_path_factory.mktemp("home")  # Its Streamlit settings must have no effect.
    (home / ".streamlit").mkdir()
    (home / ".streamlit/config.toml").write_text("[server]\nenableCORS = false\n")
    env = {
        "HOME": str(home),
        "HF_HOME": HF_HOME,
        "XDG_CACHE_HOME": str(user_cache_path()),
        "STREAMLIT_SERVER_CORS_ALLOWED_ORIGINS": FOREIGN_ORIGIN,
    }
    options = "--no-browser", *login, "--workspace", client.workspace
    with run_server("app", *options, env=env) as app:
        app.client = client
        yield app


@contextmanager
def open_page(app, browser, user, path=""):
    page, external_urls = (
        browser.new_page(extra_http_headers={USER_HEADER: user} if user else {}),
        [],
    )

    def abort_request(route):
        external_urls.append(route.request.url)
        route.abort()

    page.route(lambda address: not address.startswith(app.url), abort_request)
    page.goto(f"{app.url}/{path}")
    yield page
    expect(page.get_by_test_id("stException")).to_have_count(0)
    # An image with a URL could be fetched with no login.
    expect(page.locator("[data-testid=stImage] img:not([src^='data:'])")).to_have_count(0)
    page.close()
    assert not external_urls


@pytest.fixture
def page(app, browser):
    with open_page(app, browser, "clerk") as page:
        yield page


def get_banner(page):
    return page.get_by_test_id("stHtml").locator("[role=status], [role=alert]")


def wait_until_idle(page):
    page.wait_for_timeout(300)
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def upload_files(page, label, *images, name="scan.png"):
    contents = [image if isinstance(image, bytes) else encode_image(image) for image in images]
    files = [
        {"name": f"{index}{name}", "mimeType": "image/png", "buffer": content}
        for index, content in enumerate(contents)
    ]
    uploader = page.get_by_test_id("stFileUploader").filter(has_text=label)
    uploader.locator("input[type=file]").set_input_files(files)
    expect(uploader).to_contain_text(re.compile(r"\d ?[KMB]"))
    wait_until_idle(page)


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def enter_text(page, label, text):
    page.get_by_label(label).fill(text)
    page.keyboard.press("Enter")
    wait_until_idle(page)


def choose_signer(page, signer):
    page.get_by_role("combobox").fill(signer)
    page.get_by_role("option", name=signer, exact=True).click()
    wait_until_idle(page)


def test_the_example_shows_the_evidence_the_strokes_and_the_models_errors(page):
    page.get_by_text("A synthetic example").click()
    page.get_by_text("A forger's").click()
    wait_until_idle(page)
    click_button(page, "Verify")
    expect(get_banner(page)).to_contain_text("Forged")
    expect(page.get_by_role("meter")).to_have_attribute("aria-valuenow", re.compile("^-"))
    expect(page.get_by_text("Strokes that disagree are red.")).to_be_visible()
    expect(page.get_by_text("Skilled forgeries accepted")).to_be_visible()


def test_a_verdict_goes_when_its_inputs_change_and_a_copy_has_no_scale(page, tmp_path):
    page.get_by_text("My references").click()
    upload_files(
        page, "References", *(make_scan(1, number) for number in range(1, 6)), name="署名.png"
    )
    for image, message, meter_count in (
        (make_scan(1, 2), "copy of the reference 1署名", 0),
        (make_scan(1, 7), "Genuine", 1),
    ):
        upload_files(page, "Questioned", image)
        expect(get_banner(page)).to_have_count(0)
        click_button(page, "Verify")
        expect(get_banner(page)).to_contain_text(message)
        expect(page.get_by_role("meter")).to_have_count(meter_count)
    with (large := tmp_path / "large.png").open("wb") as file:
        file.truncate(51 * 2**20)
    page.get_by_test_id("stFileUploader").last.locator("input").set_input_files(large)
    expect(get_banner(page)).to_be_hidden()
    page.get_by_role("button", name="Remove large.png").click()
    upload_files(page, "Questioned", b"torn", name="<b>*torn*.png")
    click_button(page, "Verify")
    expect(get_banner(page)).to_contain_text("<b>*torn*.png is not a PNG")


def test_one_press_records_one_decision_on_the_signature_that_is_picked(app, page):
    app.client.enrol_writer("picked")
    page.get_by_text("An enrolled signer").click()
    page.reload()
    choose_signer(page, "picked")
    enter_text(page, "Item number", "0042")
    upload_files(page, "Questioned", render_letter([make_scan(6), make_scan(1, 7)]))
    page.get_by_text("Number 2").click()
    wait_until_idle(page)
    assert app.client.list_decisions("picked") == []
    page.get_by_role("button", name="Verify", exact=True).dblclick()
    expect(get_banner(page)).to_contain_text("Genuine")
    click_button(page, "Verify")
    wait_until_idle(page)
    assert [(record.caller, record.item) for record in app.client.list_decisions("picked")] == [
        ("app: clerk", "0042")
    ]
    app.client.retire_reference("picked", 1)  # By somebody else, with no click here.
    expect(get_banner(page)).to_have_count(0)


def test_clearing_the_photograph_clears_the_verdict(app, browser, tmp_path):
    app.client.enrol_writer("photographed")
    frame = Image.new("L", (640, 480), int(np.median(make_scan(1, 7))))
    frame.paste(Image.fromarray(make_scan(1, 7)), (100, 150))
    (video := tmp_path / "camera.mjpeg").write_bytes(
        encode_image(frame.convert("RGB"), "JPEG", quality=95)
    )
    camera = "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"
    camera_browser = browser.browser_type.launch(
        executable_path=shutil.which("chromium") or shutil.which("google-chrome"),
        args=[*camera, f"--use-file-for-fake-video-capture={video}"],
    )
    with camera_browser, open_page(app, camera_browser, "clerk") as page:
        choose_signer(page, "photographed")
        page.get_by_text("Use the camera").click()
        page.wait_for_function("document.querySelector('video')?.currentTime > 0.3")
        page.get_by_text("Take Photo").click()
        expect(page.get_by_text("Photograph 1, page 1")).to_be_visible()
        click_button(page, "Verify")
        expect(page.get_by_text("Recorded as")).to_be_visible()
        page.get_by_text("Clear photo").click()
        expect(get_banner(page)).to_have_count(0)


def test_enrolling_starts_empty_for_each_person_and_survives_a_double_click(app, browser):
    with open_page(app, browser, "clerk", "enrol") as page:
        enter_text(page, "Your id for this person", "first")
        upload_files(page, "References", make_scan(2, 1), make_scan(2, 2), make_scan(2, 3))
        page.get_by_role("button", name="Enrol").dblclick()
        wait_until_idle(page)
        expect(get_banner(page)).to_contain_text("first has 3 references")
        expect(page.get_by_label("Your id for this person")).to_have_value("")
        enter_text(page, "Your id for this person", "second")
        upload_files(page, "References", make_scan(3, 1), make_scan(3, 2), make_scan(8))
        click_button(page, "Enrol")
        expect(get_banner(page)).to_contain_text("fits none of the other")
        expect(get_banner(page)).not_to_contain_text("--")
        click_button(page, "Yes, store them")
        expect(get_banner(page)).to_contain_text("second has 3 references")


def test_a_reviewer_settles_a_case_and_cannot_overwrite_a_colleague(app, browser):
    client = app.client.enrol_writer("reviewed")
    for review in client.list_reviews():
        client.resolve(review.decision, "genuine")
    first, second = (client.verify_sample(number, signer="reviewed").decision for number in (1, 2))
    with open_page(app, browser, "clerk", "review") as page:
        expect(page.get_by_test_id("stImage")).to_have_count(6)
        expect(page.get_by_text("add it to the references")).to_have_count(0)
        page.get_by_label("Note").fill("Pasted in.")
        click_button(page, "It is forged")
        expect(get_banner(page)).to_contain_text("Recorded as forged")
        wait_until_idle(page)
        client.resolve(second, "forged", reviewer="a colleague")
        click_button(page, "It is genuine")
        expect(get_banner(page)).to_contain_text("a colleague had found it forged")
    findings = [
        [(finding.reviewer, finding.note) for finding in client.show_decision(decision).findings]
        for decision in (first, second)
    ]
    assert findings == [[("clerk", "Pasted in.")], [("a colleague", "")]]


def test_only_a_supervisor_changes_references_and_erases(app, browser):
    app.client.enrol_writer("*managed*").verify_sample(7, signer="*managed*", item="<i>9</i>")
    with open_page(app, browser, "clerk", "signers") as page:
        enter_text(page, "Search", "MANAG")
        expect(page.get_by_role("cell", name="<i>9</i>")).to_be_visible()
        expect(page.get_by_role("button", name=re.compile("Retire|Add|Erase"))).to_have_count(0)
    with open_page(app, browser, "chief", "signers") as page:
        enter_text(page, "Search", "manag")
        click_button(page, "Retire 2")
        expect(get_banner(page)).to_contain_text("Retired 2")
        upload_files(page, "References", make_scan(1, 8))
        click_button(page, "Add")
        expect(get_banner(page)).to_contain_text("*managed* has 5 references")
        expect(page.get_by_role("cell", name="app: chief")).to_have_count(2)
        wait_until_idle(page)
        page.get_by_label("Type their id").fill("*managed*")
        click_button(page, "Erase")
        expect(get_banner(page)).to_contain_text("What is kept")
    assert "*managed*" not in app.client.list_signers()
    (erasure,) = app.client.list_signer_changes(limit=1)
    assert (erasure.action, erasure.actor) == ("erased", "app: chief")


def test_the_model_page_has_the_rates_and_the_monitors_charts(app, browser):
    rng, database = (
        np.random.default_rng(0),
        Database.from_workspace(Workspace(app.client.workspace)),
    )
    for seed, (days, bitonal) in enumerate([((30, 8), False), ((6, 0), True)]):
        table = simulate_traffic(rng, 200, bitonal=bitonal)
        insert_decisions(database, table[table["verdict"] != "review"], days, seed)
    with open_page(app, browser, "clerk", "model") as page:
        expect(page.get_by_role("columnheader", name="Forgeries accepted")).to_be_visible()
        expect(get_banner(page)).to_contain_text("1-bit scans rose")
        expect(page.get_by_test_id("stVegaLiteChart")).to_have_count(2)


def test_a_visitor_whom_the_proxy_does_not_name_sees_nothing(app, browser):
    with open_page(app, browser, None, "signers") as page:
        expect(get_banner(page)).to_contain_text("Not signed in")
        expect(page.get_by_role("textbox")).to_have_count(0)


def test_with_no_login_it_listens_on_loopback_only(tmp_path):
    refused = run_inkproof("app", "--host", "0.0.0.0", "--workspace", tmp_path, status=2)
    assert "must identify its users" in refused.stderr


def test_the_users_streamlit_settings_cannot_allow_a_foreign_origin(app):
    url = f"{app.url.replace('http', 'ws')}/_stcore/stream"
    with connect(url, origin=app.url, proxy=None):
        pass
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, origin=FOREIGN_ORIGIN, proxy=None)


def test_a_non_ascii_name_is_read_as_utf8(app, browser):
    with open_page(app, browser, "Zoë.Łoś.à", "enrol") as page:
        expect(page.get_by_text("Signed in as Zoë.Łoś.à.")).to_be_visible()


def test_a_reviewer_picks_one_signature_and_sees_a_page_that_has_none(app, browser):
    client = app.client.enrol_writer("two pages")
    document = encode_pages(make_scan(1, 7), make_scan(1, 2))
    signed = client.verify(document, signer="two pages").decision
    blank = client.verify(np.full((400, 300), 250, np.uint8), signer="two pages").decision
    with open_page(app, browser, "clerk", "review") as page:
        enter_text(page, "Or the id of any decision", signed)
        expect(page.get_by_text("Signature 1, on page 2: review")).to_be_visible()
        expect(page.get_by_text("Signature 2, on page 1: genuine")).to_be_visible()
        expect(page.get_by_test_id("stImage")).to_have_count(7)
        page.get_by_test_id("stRadio").get_by_text("Signature 2").click()
        click_button(page, "It is genuine")
        expect(get_banner(page)).to_contain_text("Recorded as genuine")
        enter_text(page, "Or the id of any decision", blank)
        expect(page.get_by_text("No signature was found. This is the page.")).to_be_visible()
        expect(page.get_by_test_id("stImage")).to_have_count(6)
        click_button(page, "It is forged")
        expect(get_banner(page)).to_contain_text("Recorded as forged")
    assert [kept.outcome for kept in client.show_decision(signed).signatures] == [None, "genuine"]
    assert client.show_decision(blank).outcome == "forged"
