"""`masthead view` in headless Chromium, against a real daemon."""

import http.client
import itertools
import os
import re
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from masthead.client import Client
from masthead.messages import CameraImage, LatLon, NavigationFix, Source
from tests.support import MASTHEAD, TICK_NS, boat_rig, eventually, level_frame, post, running_daemon, scan_boxes

HTML_NAME = "<img src=x onerror=window.hacked=1>"
RIG = boat_rig(**{HTML_NAME: {"kind": "camera", "fov_deg": 90, "position_m": [0, 0, 2]}, "<b>radar": {"kind": "radar"}})
FREE, OCCUPIED = [0x15, 0x60, 0x9B], [0xFF, 0xC9, 0x33]
expect.set_options(timeout=60_000)


@contextmanager
def viewing(server):
    with subprocess.Popen(
        [*MASTHEAD, "view", "--server", server, "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as view:
        try:
            view.url = re.search(r"http://\S+", view.stdout.readline())[0]
            yield view
        finally:
            view.kill()


@pytest.fixture(scope="module")
def patient():
    """Its scenes outlast a stall of the machine that runs the tests."""
    with running_daemon("--model", "none", env={**os.environ, "MASTHEAD_SCENE_VALID_S": "3"}) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser, patient):
    with viewing(patient.address) as view, browser.new_page(viewport={"width": 1200, "height": 760}) as opened:
        errors, hosts = [], set()
        opened.on("pageerror", errors.append)
        opened.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        opened.goto(view.url)
        opened.view = view
        yield opened
        assert (errors, hosts) == ([], {urlsplit(view.url).netloc})


@contextmanager
def feeding(address):
    """Heading east, with a wall to port. A boat comes and goes ahead."""
    stop, noise = threading.Event(), np.random.default_rng(0)

    def feed():
        with Client(address) as client, client.feed(RIG, Source.SIMULATION) as feeder:
            for tick in itertools.takewhile(lambda _: not stop.wait(0.05), itertools.count()):
                cloud = scan_boxes([post(30 + 10 * np.cos(tick / 60), 0, 1.5), (-12, 12, 20, 21, 0, 3)])
                image = CameraImage(HTML_NAME, tick * TICK_NS, noise.integers(256, size=(48, 64, 3), dtype=np.uint8))
                fix = NavigationFix("gnss", tick * TICK_NS, LatLon(-33.85, 151.2), heading_rad=np.pi / 2)
                feeder.send(replace(level_frame(tick, cloud, image), fixes=(fix,)))

    (thread := threading.Thread(target=feed)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def colour_at(page, right_m, up_m, range_m=100):
    """Of the chart's pixel that far from the boat."""
    script = """([x, y]) => {
        const c = document.getElementById("chart"), radius = Math.min(c.width, c.height) / 2 - 34;
        return [...c.getContext("2d").getImageData(c.width / 2 + x * radius, c.height / 2 - y * radius, 1, 1).data];
    }"""
    return page.evaluate(script, [right_m / range_m, up_m / range_m])[:3]


def test_tracks_appear_and_move_and_stopping_the_feeder_raises_the_alarm(page, patient):
    with feeding(patient.address):
        expect(page.locator("#tracks tr")).to_have_count(2)
        expect(page.locator("#source")).to_have_text("SIMULATION")
        expect(page.locator("#heading")).to_have_text("090°")
        expect(page.locator("#position")).to_have_text("33°51.000\u2032S 151°12.000\u2032E")
        boat = page.locator("#tracks tr.threat td")
        expect(boat.nth(4)).to_have_text("270°")
        first_m = float(boat.nth(1).inner_text())
        eventually(lambda: float(boat.nth(1).inner_text()) < first_m - 1)
        expect(page.locator("#alarm")).to_be_hidden()
        eventually(lambda: colour_at(page, -9, -12) == FREE)
    expect(page.locator("#alarm")).to_be_visible()
    expect(page.locator("#alarm")).to_contain_text("BLIND")
    expect(page.locator("#alarm")).to_contain_text("Input has stopped")
    assert colour_at(page, -9, -12) != FREE and page.title().startswith("BLIND")


def test_north_up_and_head_up_put_the_wall_s_shadow_where_it_is(page, patient):
    with feeding(patient.address):
        eventually(lambda: [colour_at(page, *at) == FREE for at in [(3, 30), (-30, 3), (3, -30)]] == [0, 1, 1])
        page.click("#head-up")
        eventually(lambda: [colour_at(page, *at) == FREE for at in [(-30, 3), (30, 3), (3, -30)]] == [0, 1, 1])
        page.keyboard.press("-")
        expect(page.locator("#range")).to_have_text("60 m")


def test_a_sensor_named_with_html_stays_text(page, patient):
    with feeding(patient.address):
        expect(page.locator("#sensors")).to_contain_text(HTML_NAME)
        expect(page.locator("#cause")).to_have_text("<b>radar is never seen")
        expect(page.locator("#camera")).to_be_visible()
        expect(page.locator("#cameras option")).to_have_text(HTML_NAME)
        assert (page.locator("img, b").count(), page.evaluate("window.hacked")) == (0, None)


def test_a_daemon_or_a_viewer_that_hangs_raises_the_alarm_and_it_clears_by_itself(page, patient):
    with feeding(patient.address):
        for process in (patient.process, page.view):
            expect(page.locator("#state")).to_have_text("DEGRADED")
            process.send_signal(signal.SIGSTOP)
            try:
                expect(page.locator("#alarm-title")).to_have_text("LINK LOST")
            finally:
                process.send_signal(signal.SIGCONT)
        expect(page.locator("#alarm")).to_be_hidden()


def test_with_no_daemon_the_page_says_why(browser, tmp_path):
    with viewing(f"unix:{tmp_path}/absent") as view, browser.new_page() as opened:
        opened.goto(view.url)
        expect(opened.locator("#alarm")).to_contain_text("no answer from a daemon at")


def test_a_request_under_a_foreign_host_is_refused(patient):
    def status(path, host):
        connection = http.client.HTTPConnection(urlsplit(view.url).netloc)
        connection.request("GET", path, headers={"Host": host})
        with connection.getresponse() as response:
            return response.status

    with viewing(patient.address) as view:
        for host in ("rebound.example", "127.0.0.1.example:80", "localhost.example", "localhost@example", ""):
            assert (status("/", host), status("/scene", host)) == (403, 403)
        assert [status(path, "localhost:9000") for path in ("/", "/scene?after=x", "/../web.py")] == [200, 200, 404]
