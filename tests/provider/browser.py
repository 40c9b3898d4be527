"""Chromium, logged in to an Airflow."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from devtools.programs import program

expect.set_options(timeout=60_000)


@contextmanager
def browser_page(url, token, scheme="light"):
    """A window 1366 px wide. No page may open a dialog, as a script from a file would."""
    dialogs = []
    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=arguments)
        context = browser.new_context(color_scheme=scheme, viewport={"width": 1366, "height": 768})
        context.set_default_timeout(60_000)
        context.add_cookies([{"name": "_token", "value": token, "url": url}])
        page = context.new_page()
        page.on("dialog", dialogs.append)
        yield page
    assert dialogs == []
