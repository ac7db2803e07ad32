"""The page in a real browser."""

import shutil

import numpy as np
import pytest
from live_scenes import served

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium on the PATH")
FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture
def browser():
    with playwright.sync_playwright() as driver:
        playwright.expect.set_options(timeout=120_000)
        launched = driver.chromium.launch(
            executable_path=CHROMIUM, args=[*FLAGS.split(), "--disable-component-update"]
        )
        yield launched
        launched.close()


@pytest.mark.parametrize("width", [1280, 360])
def test_a_forecaster_can_use_it_and_is_told_when_it_is_old(start, browser, width):
    site, rounds = start(
        is_shown=True, source="raw = true", alert=f'[[alert]]\nname = "{NAME}"\ncell = [7, 9]\npeak_mmh = 50'
    )
    rain = np.zeros((8, 10))
    rain[4, 4] = 24
    rounds.play([rain] * 4)
    rounds.watcher.feeds["radar"].view.forecast.attrs["notes"] = "Made by hand."
    page = browser.new_page(viewport={"width": width, "height": 800}, reduced_motion="reduce")
    page.set_default_timeout(120_000)
    errors, addresses, expect = [], [], playwright.expect
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: addresses.append(request.url))

    def look_again():
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    with served(rounds.watcher) as url:
        page.goto(url)
        expect(page.locator("#place")).to_contain_text("Rain likely now, 12 mm by 12:45.")
        expect(page.locator("#banners")).to_have_text("Rain alert: Old town")
        expect(page.locator("#rules")).to_contain_text(NAME)
        expect(page.locator("#notes")).to_have_text("radar: Made by hand.")
        page.locator("#slider").fill("4")
        expect(page.locator("#moment")).to_have_text("12:35forecast, +20 min")
        box = page.locator("#frame").bounding_box()
        page.mouse.click(box["x"] + 0.25 * box["width"], box["y"] + 0.45 * box["height"])
        expect(page.locator("#place-name")).to_have_text("49.97 N, 8.02 E")
        expect(page.locator("#place")).to_contain_text("Rain unlikely")
        assert page.evaluate("document.documentElement.scrollWidth") <= width

        rounds.now = site.time(30)
        look_again()
        expect(page.locator("#banners")).to_contain_text("No data from radar since 1 Jun, 12:15.")
        expect(page.locator("#place")).to_contain_text("No forecast for now")
        expect(page.locator("#rules .pill")).to_have_text(["Unknown", "Unknown"])
    look_again()
    expect(page.locator("#freshness")).to_have_text("No contact")
    assert not errors
    assert all(address.startswith(url) for address in addresses)
