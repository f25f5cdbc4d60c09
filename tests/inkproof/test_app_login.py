"""The app's login by OpenID Connect, in Chromium and against a local provider."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from oidc_provider_mock import User, run_server_in_thread
from playwright.sync_api import expect

from tests.support.serving import find_free_port, run_server
from tests.support.workspace_client import WorkspaceClient

expect.set_options(timeout=40_000)
SUPERVISOR = "chief@example.com"
USERS = [
    User(sub="verified", claims={"email": SUPERVISOR, "email_verified": True}),
    User(sub="unverified", claims={"email": SUPERVISOR, "email_verified": False}),
    User(sub="unstated", claims={"email": SUPERVISOR}),
]
DISABLE_POLLING = """
const original = window.setInterval;
window.setInterval = (callback, delay) => delay === 5000 ? 0 : original(callback, delay);
"""


@contextmanager
def run_app(directory, **provider_options):
    with run_server_in_thread(user_claims=USERS, **provider_options) as provider:
        port = find_free_port()
        url = f"http://localhost:{port}"
        (directory / "login.toml").write_text(
            f'[auth]\nredirect_uri = "{url}/oauth2callback"\ncookie_secret = "{"c" * 32}"\n'
            'client_id = "inkproof"\nclient_secret = "secret"\nserver_metadata_url = '
            f'"http://localhost:{provider.server_port}/.well-known/openid-configuration"\n'
        )
        client = WorkspaceClient(directory / "workspace")
        options = "--login", directory / "login.toml", "--supervisor", SUPERVISOR
        with run_server(
            "app", "--no-browser", *options, "--workspace", client.workspace, port=port
        ) as app:
            app.url = url
            app.client = client
            yield app


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with run_app(tmp_path_factory.mktemp("login")) as app:
        yield app


@pytest.fixture
def context(browser):
    with browser.new_context() as context:
        context.route(
            lambda url: "//localhost:" not in url.split("?")[0], lambda route: route.abort()
        )
        yield context


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def sign_in(context, app, subject):
    page = context.new_page()
    page.goto(app.url)
    get_button(page, "Sign in").click()
    get_button(page, subject).click()
    expect(get_button(page, "Sign out")).to_be_visible()
    return page


@pytest.mark.parametrize(
    ("subject", "name"),
    [
        ("verified", f"{SUPERVISOR}, a supervisor"),
        ("unverified", "unverified"),
        ("unstated", "unstated"),
    ],
)
def test_only_a_verified_email_is_the_users_name(app, context, subject, name):
    page = sign_in(context, app, subject)
    expect(page.get_by_text(f"Signed in as {name}.")).to_be_visible()


def test_signing_out_ends_the_session_in_every_tab(app, context):
    decision = app.client.enrol_writer().verify_sample(1).decision
    first_tab = sign_in(context, app, "verified")
    cookies = context.cookies()
    idle_tab = context.new_page()
    stale_tab = context.new_page()
    stale_tab.add_init_script(DISABLE_POLLING)
    for tab in idle_tab, stale_tab:
        tab.goto(f"{app.url}/review")
        expect(get_button(tab, "It is genuine")).to_be_visible()
    with first_tab.expect_navigation():
        get_button(first_tab, "Sign out").click()
    expect(get_button(idle_tab, "Sign in")).to_be_visible()
    expect(idle_tab.get_by_test_id("stImage")).to_have_count(0)
    get_button(stale_tab, "It is genuine").click()
    expect(get_button(stale_tab, "Sign in")).to_be_visible()
    assert app.client.show_decision(decision).findings == []

    context.add_cookies(cookies)
    sign_in(context, app, "verified")  # The old cookie no longer works, and a new login does.


def test_a_session_ends_when_its_token_expires(context, tmp_path):
    with run_app(tmp_path, access_token_max_age=timedelta(seconds=15)) as app:
        page = sign_in(context, app, "verified")
        expect(get_button(page, "Sign in")).to_be_visible()
        page.reload()
        expect(get_button(page, "Sign in")).to_be_visible()
