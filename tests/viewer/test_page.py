"""The live chart in Chromium, against a real daemon, on phones, a tablet and a desktop."""

import json
import os
import re
import signal
from contextlib import ExitStack, closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from masthead.client import Client
from masthead.messages import ContactScan, Frame, Layer, LidarScan, RadarScan, Scene, Source
from masthead.messages.clock import steady_s
from masthead.messages.codec import encode_scene
from masthead.recordings import open_recording
from masthead.recordings.black_box import BlackBox
from masthead.server.black_box.writer import FileWriter
from masthead.v1 import black_box_pb2
from masthead.viewer.subscription import Subscription
from tests.support import (
    DECLARED,
    TICK_NS,
    afresh,
    boat_rig,
    eventually,
    level_frame,
    masthead,
    post,
    rig_of,
    running_daemon,
    scan_boxes,
)
from tests.viewer.support import (
    BUOY_M,
    FREE,
    HARBOUR,
    HTML_NAME,
    INKS,
    OWN_BOAT,
    REMEMBERED_FREE,
    RIG,
    SIZES,
    chromium,
    colour_at,
    count_of,
    each_size,
    feeding,
    harbour_frame,
    labels,
    layout_faults,
    opened,
    row,
    tap,
    viewing,
)

CHOSEN = "#4de3ff"
PATIENT = {**os.environ, "MASTHEAD_SCENE_VALID_S": "3"}  # Scenes outlast a stall of the machine that runs the tests.


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def boat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("black-box")
    with (
        running_daemon("--model", "none", "--record", str(folder), env=PATIENT) as daemon,
        viewing("--server", daemon.address) as daemon.view,
    ):
        daemon.folder = folder
        yield daemon


@pytest.fixture
def page(browser, boat):
    with opened(browser, boat.view.url) as page:
        yield page


@pytest.fixture(scope="class")
def shared_page(browser, boat):
    with feeding(boat.address), opened(browser, boat.view.url) as page:
        expect(page.locator("#state")).to_have_text("DEGRADED")
        expect(page.locator("#tracks tbody")).to_have_count(5)
        expect(page.locator("#tracks tbody.caution")).to_have_count(1)
        yield page


class TestInHarbour:
    @pytest.fixture
    def page(self, shared_page):
        yield shared_page
        for key in ("Escape", "c", "n"):
            shared_page.keyboard.press(key)

    def test_nothing_is_clipped_covered_or_too_small_to_touch(self, page):
        for width in each_size(page, [(1180, 820), (844, 390), *SIZES]):
            assert layout_faults(page) == [], width
        assert re.fullmatch(r"1\d{3}", row(page, "A VERY LONG").locator("td").nth(6).inner_text())
        expect(page.locator("#heading")).to_have_text("090°")
        expect(page.locator("#position")).to_have_text("33°51.000\u2032S 151°12.000\u2032E")

    def test_risk_is_the_same_in_table_chart_and_camera_and_says_why(self, page):
        ferry, pile = page.locator("#tracks tbody").nth(0), page.locator("#tracks tbody").nth(1)
        number, arrow = pile.get_attribute("data-key"), f"{ferry.get_attribute('data-key')} <i>FERRY, 220 m"

        def ink(text, canvas="chart"):
            return labels(page, canvas).get(text, {}).get("ink")

        for _ in each_size(page):
            expect(ferry).to_contain_text(re.compile(r"<i>FERRY.*Alarm: hits the hull in 2\d s"))
            expect(pile).to_contain_text(re.compile(r"Caution: [12]\.\d m from the hull now"))
            eventually(lambda: [ink(number), ink(number, "camera")] == [INKS["caution"]] * 2)
            # The ferry is beyond the chart's edge, to the south.
            eventually(lambda: ink(arrow) == colour_at(page, 0, -100 * _arrow_share(page)) == INKS["alarm"])

    def test_a_tap_on_a_cell_says_why_it_is_what_it_is(self, page):
        cells = {
            (-15, -17): r"Free, 2\d m off: lidar (sees|saw) it",
            (0, 48): r"Unknown, 4\d m off: it is hidden from lidar",
            (-85, 0): r"Unknown, 8\d m off: no working sensor looks this way",
        }
        for _ in each_size(page):
            for place, words in cells.items():
                tap(page, *place)
                expect(page.locator("#probe-text")).to_have_text(re.compile(words))
            assert layout_faults(page) == []
            page.tap("#probe-close")
            expect(page.locator("#probe")).to_be_hidden()

    def test_a_tap_in_chart_table_or_camera_selects_in_all_three(self, page):
        def is_marked():
            return [count_of(page, CHOSEN, canvas) > 30 for canvas in ("chart", "camera")]

        buoy = page.locator("#tracks tbody", has=page.locator("td", has_text=re.compile(r"^2\d° S")))
        number = buoy.get_attribute("data-key")

        def tap_its_box():
            label = labels(page, "camera")[number]
            page.tap("#camera", position={"x": label["x"], "y": label["y"] + 12})

        for _ in each_size(page):
            for select in (lambda: tap(page, *BUOY_M), buoy.tap, tap_its_box):
                select()
                expect(buoy).to_have_class(re.compile("selected"))
                eventually(lambda: is_marked() == [True, True])
                page.keyboard.press("Escape")
                eventually(lambda: is_marked() == [False, False])
        row(page, "FERRY").tap()
        expect(row(page, "FERRY")).to_contain_text("MMSI 257000001 · 12 \u00d7 4 m")

    def test_each_sensor_shows_its_range_and_what_it_cannot_see(self, page):
        lidar, camera = (page.locator("#sensors button", has_text=name) for name in ("lidar", HTML_NAME))
        expect(lidar).to_contain_text("360°, 60 m")
        for _ in each_size(page):
            lidar.tap()
            eventually(lambda: labels(page).get("lidar 60 m", {}).get("ink") == CHOSEN)
            camera.tap()
            astern = eventually(lambda: labels(page).get(f"{HTML_NAME[:15]}… blind"))
            assert astern["x"] < page.locator("#chart").bounding_box()["width"] / 2

    def test_the_key_names_every_mark(self, page):
        for width in each_size(page):
            if width < 900:
                page.tap("#key")
            for name in ("Free, remembered", "Occupied, remembered", "Alarm", "Caution", "AIS", "Blind sector"):
                expect(page.locator("#legend li", has_text=name)).to_be_in_viewport()
            if width < 900:
                page.tap("#key")

    def test_wheel_pinch_and_drag(self, page):
        session, shown = page.context.new_cdp_session(page), page.locator("#range")

        def touch(*moves):
            for kind, points in [("touchStart", moves[0]), *(("touchMove", m) for m in moves[1:]), ("touchEnd", [])]:
                places = [{"x": x + right, "y": y + down, "id": k} for k, (right, down) in enumerate(points)]
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": places})

        for _ in each_size(page):
            box = page.locator("#chart").bounding_box()
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            touch([(-30, 0), (30, 0)], [(-60, 0), (60, 0)])
            expect(shown).to_have_text("50 m")
            page.mouse.move(x, y)
            page.mouse.wheel(0, 347)
            expect(shown).to_have_text("100 m")
            touch([(0, 0)], [(20, 30)], [(40, 60)])
            eventually(lambda: colour_at(page, 0, 0) != OWN_BOAT and count_of(page, OWN_BOAT))
            expect(page.locator("#probe")).to_be_hidden()
            page.click("#centre")  # Chromium takes a tap just after a swipe as the end of a fling.
            eventually(lambda: colour_at(page, 0, 0) == OWN_BOAT)
        page.keyboard.press("-")
        expect(shown).to_have_text("60 m")
        page.click("#further")
        expect(shown).to_have_text("100 m")

    def test_north_up_and_head_up_put_the_wall_s_shadow_where_it_is(self, page):
        def are_free(*places):
            return [colour_at(page, *at) in (FREE, REMEMBERED_FREE) for at in places]

        eventually(lambda: are_free((3, 30), (-30, 3), (3, -30)) == [False, True, True])
        page.tap("#orientation")
        eventually(lambda: are_free((-30, 3), (30, 3), (3, -30)) == [False, True, True])

    def test_a_dead_camera_locks_out_no_other_and_names_stay_text(self, page):
        expect(page.locator("#cameras option")).to_have_text(["<b>dead (no picture)", HTML_NAME])
        expect(page.locator("#cause")).to_have_text("<b>dead is never seen.")
        for _ in each_size(page):
            expect(page.locator("#camera")).to_be_visible()
            page.select_option("#cameras", "<b>dead")
            expect(page.locator("#no-picture")).to_have_text("No picture from <b>dead: it is never seen.")
            expect(page.locator("#camera")).to_be_hidden()
            page.select_option("#cameras", HTML_NAME)
        assert (page.locator("img, b, td i").count(), page.evaluate("window.hacked")) == (0, None)

    def test_the_mark_button_marks_the_black_box(self, page, boat):
        expect(page.locator("#black-box")).to_have_text("Black box: on")
        page.tap("#mark")
        expect(page.locator("#notes")).to_contain_text("Marked.")
        eventually(lambda: ("mark", "from the chart") in [event[2:] for event in BlackBox(boat.folder).events])

    def test_a_fault_of_the_black_box_is_said(self, page):
        page.evaluate("""() => {
            const { json } = Response.prototype;
            window.mend = () => (Response.prototype.json = json);
            Response.prototype.json = async function () {
                return JSON.parse((await this.text()).replace(/"fault": "[^"]*"/, '"fault": "the disk is full"'));
            };
        }""")
        for width in each_size(page):
            expect(page.locator("#notes")).to_contain_text("Black box: the disk is full.")
            assert layout_faults(page) == [], width
        page.evaluate("void mend()")
        expect(page.locator("#black-box")).to_have_text("Black box: on")

    def test_the_age_includes_the_way_to_the_page(self, page):
        age_s = page.evaluate("""() => new Promise((done) => {
            const { json } = Response.prototype, ages = [];
            Response.prototype.json = async function () {
                ages.push(parseFloat(document.getElementById("age").textContent));
                if (ages.length === 2) Response.prototype.json = json, done(ages[1]);
                else await new Promise((resume) => setTimeout(resume, 1000));
                return json.call(this);
            };
        })""")
        assert age_s >= 1

    def test_a_daemon_or_a_viewer_that_hangs_raises_the_alarm_and_it_clears_by_itself(self, page, boat):
        for process in (boat.process, boat.view):
            process.send_signal(signal.SIGSTOP)
            try:
                expect(page.locator("#state")).to_have_text("LINK LOST")
                expect(page.locator("#latency")).to_have_text("no frames now")
                assert count_of(page, FREE) == 0 and page.title() == "LINK LOST · SIMULATION · Masthead"
            finally:
                process.send_signal(signal.SIGCONT)
            expect(page.locator("#state")).to_have_text("DEGRADED")


def _arrow_share(page):
    """How far out an arrow is, as a share of the range."""
    box = page.locator("#chart").bounding_box()
    side_px = min(box["width"], box["height"])
    return 1 - 8 / (side_px / 2 - (20 if side_px < 420 else 34))


def test_a_picture_brings_its_boxes_to_a_reader_that_missed_its_frame(boat):
    with Client(boat.address, allow_replay=True) as client, client.feed(RIG, Source.REPLAY) as feeder:
        *_, pictured, last = [feeder.send(harbour_frame(tick)).scene for tick in range(5)]
        boxes = {each.image_box for each in pictured.detections} - {None}
        assert boxes and not last.horizons and not any(each.image_box for each in client.scene().detections)
        for budget in (0, 3500):
            scene = next(client.watch(list(Layer), max_rate_hz=1, max_bytes_per_s=budget))
            assert len(scene.thumbnails) == len(scene.horizons) == 1
            assert ("detection detail" in scene.omitted) == bool(budget)
            lefts_px = sorted(each.image_box.x_min for each in scene.detections if each.image_box)
            assert lefts_px == pytest.approx(sorted(box.x_min for box in boxes), abs=0.1)


def test_a_page_opened_in_an_outage_shows_the_last_known_state_and_an_end_is_no_failure(browser, boat):
    with Client(boat.address, allow_replay=True) as client, ExitStack() as feed:
        epoch, sending = client.scene().epoch, feed.enter_context(feeding(boat.address))
        eventually(lambda: (scene := client.scene()).epoch != epoch and scene.stamp_ns > 12 * TICK_NS)
        sending.clear()
        eventually(lambda: not client.scene().stage_seconds)
        with opened(browser, boat.view.url) as page:
            expect(page.locator("#state")).to_have_text("BLIND")
            for width in each_size(page):
                expect(page.locator("#cause")).to_contain_text("Input has stopped. In grey: the last known state.")
                expect(page.locator("#age")).to_have_text(re.compile(r"[\d.]+ s"))
                expect(row(page, "FERRY")).to_be_in_viewport()
                assert (layout_faults(page), count_of(page, FREE), count_of(page, INKS["alarm"])) == ([], 0, 0), width
            tap(page, -30, -20)
            expect(page.locator("#probe-text")).to_contain_text("Unknown now.")
    with opened(browser, boat.view.url) as page:
        for _ in each_size(page):
            expect(page.locator("#cause")).to_contain_text("The simulation has ended.")
            expect(page.locator("#state")).to_have_text("ENDED")
            assert page.locator("body").get_attribute("data-level") == "idle" and count_of(page, FREE) == 0


def test_remembered_water_differs_from_seen_and_a_replay_waits_and_then_ends(page, boat):
    with Client(boat.address) as client, client.feed(boat_rig(), Source.REPLAY) as feeder:
        for tick in range(25):  # The boat carries its blind ring over water that it has seen.
            feeder.send(level_frame(tick, scan_boxes([post(40 - 0.4 * tick, 20, 2)]), at_m=(0.4 * tick, 0)))
        for key in "----":
            page.keyboard.press(key)
        expect(page.locator("#state")).to_have_text("WAITING")
        for _ in each_size(page):
            eventually(lambda: [colour_at(page, 1, -2), colour_at(page, 1, -8)] == [REMEMBERED_FREE, FREE])
        tap(page, 1, -2)
        expect(page.locator("#probe-text")).to_contain_text("lidar saw it earlier")
    expect(page.locator("#cause")).to_contain_text("The replay has ended.")
    assert page.locator("body").get_attribute("data-level") == "idle"
    with Client(boat.address) as client, client.feed(boat_rig(), Source.LIVE):  # Its sensors give nothing.
        expect(page.locator("#cause")).to_contain_text("A new feed has begun, but no frame of it has come. In grey")
        assert page.title() == "BLIND · REPLAY · Masthead" and count_of(page, FREE) == 0


def test_a_live_feed_that_follows_a_replay_at_once_does_not_leave_its_water_free(page, boat):
    with Client(boat.address) as client, client.feed(boat_rig(), Source.REPLAY) as feeder:
        for tick in range(5):
            feeder.send(level_frame(tick, afresh(HARBOUR, tick)))
        expect(page.locator("#state")).to_have_text("WAITING")
        feeder.close()
        with client.feed(boat_rig(), Source.LIVE):  # It is there before the next blind scene, which comes in a second.
            expect(page.locator("#cause")).to_contain_text("A new feed has begun, but no frame of it has come. In grey")
            assert count_of(page, FREE) == 0


def test_a_sensor_with_no_stated_sector_gets_no_ring(page, boat):
    rig = rig_of(radar={"kind": "radar", "range_m": 80})
    with Client(boat.address) as client, client.feed(rig, Source.REPLAY) as feeder:
        feeder.send(Frame.of(TICK_NS, [RadarScan("radar", TICK_NS, np.float32([[30, 2, 0]]))]))
        expect(page.locator("#sensors")).to_contain_text("sector not stated, 80 m")
        assert "radar 80 m" not in labels(page)


def test_a_viewer_that_has_heard_nothing_gives_no_time_of_last_contact(tmp_path):
    """A page that outlives a restart of the viewer would take its old scene for newly confirmed."""
    with Client(f"unix:{tmp_path}/absent") as client, closing(Subscription(client)) as subscription:
        assert json.loads(subscription.report({}))["link"]["silent_s"] is None


def test_what_is_missing_is_said_and_nothing_outlasts_its_feed(page, boat):
    def plot(tick):
        return Frame.of(tick * TICK_NS, [ContactScan("radar", tick * TICK_NS, afresh(np.float32([[40, 40]]), tick))])

    def scan(tick):
        return Frame.of(tick * TICK_NS, [LidarScan("lidar", tick * TICK_NS, afresh(HARBOUR, tick))])

    notes = page.locator("#notes strong")
    with feeding(boat.address, plot, rig_of(radar={"kind": "contacts", "north_referenced": True}), Source.REPLAY):
        expect(page.locator("#source")).to_have_text("REPLAY")
        for width in each_size(page):
            expect(notes).to_have_text(["No heading.", "No position.", "No picture.", "Nothing here can free water."])
            expect(page.locator("#tracks td").nth(2)).to_have_text("045°")
            expect(page.locator("#bearing-from")).to_have_text("true")
            assert layout_faults(page) == [], width
        expect(page.locator("#stages")).to_contain_text(re.compile("radar|contacts"))
        assert "045T" in masthead("watch", "--server", boat.address, "--once").stdout
        page.tap("#tracks tbody")
    with feeding(boat.address, scan, rig_of(lidar=DECLARED), Source.LIVE):
        expect(page.locator("#source")).to_be_hidden()
        expect(page.locator("#bearing-from")).to_have_text("from bow")
        expect(page.locator("#orientation")).to_have_text("Head up")
        expect(page.locator("#tracks tbody")).to_have_count(3)
        expect(page.locator("#stages")).not_to_contain_text(re.compile("radar|contacts"))
        assert page.locator(".selected").count() == 0


def test_a_blind_boat_still_shows_a_vessel_that_ais_hears_and_a_fouled_window_its_sector(page, boat):
    def with_dirt(tick):
        angles = np.radians(np.arange(-150, -110, 0.4))
        dirt = np.vstack([np.c_[np.cos(angles), np.sin(angles), 0 * angles + z] for z in np.arange(-0.35, 0.07, 0.01)])
        return harbour_frame(5 * tick, np.vstack([HARBOUR, 0.05 * dirt]).astype(np.float32))

    with feeding(boat.address, lambda tick: harbour_frame(tick, None)):
        expect(page.locator("#state")).to_have_text("BLIND")
        expect(row(page, "FERRY")).to_contain_text("Alarm")
        eventually(lambda: count_of(page, INKS["alarm"]))
    with feeding(boat.address, with_dirt):
        expect(page.locator("#sensors")).to_contain_text("something on its window")
        for _ in each_size(page):
            box, label = page.locator("#chart").bounding_box(), eventually(lambda: labels(page).get("lidar blind"))
            assert label["x"] < box["width"] / 2 and label["y"] > box["height"] / 2  # the starboard quarter


def test_a_black_box_plays_pauses_and_steps_with_its_pictures_and_events(browser, boat):
    def frame(tick):
        """Its picture is raw, PNG and JPEG in turn, and ever lighter."""
        whole, pixels = harbour_frame(tick), np.full((90, 160, 3), 8 * tick, np.uint8)
        data = [pixels, *(cv2.imencode(kind, pixels)[1].tobytes() for kind in (".png", ".jpg"))][tick // 3 % 3]
        return replace(whole, images=tuple(replace(image, data=data) for image in whole.images))

    def shows_picture_of(tick):
        eventually(lambda: count_of(page, "#" + f"{8 * tick:02x}" * 3, "camera") > 1000)

    def record():
        """Returns whether all was recorded. A black box drops frames when the machine is busy."""
        with Client(boat.address) as client, client.feed(RIG, Source.SIMULATION) as feeder:
            for tick in range(2, 20):  # The first frame has no picture.
                epoch = feeder.send(frame(tick)).scene.epoch
                if tick == 13:
                    client.mark("<b>kayak")
        eventually(lambda: (last := BlackBox(boat.folder).scene_at(1e9)[1]).epoch == epoch and not last.tracks)
        return [event.kind for event in BlackBox(boat.folder).events if event.kind in ("reset", "loss")][-1] == "reset"

    eventually(record, 180)
    with viewing(boat.folder) as view, opened(browser, view.url) as page:
        expect(page.locator("#ticks i[data-kind=mark]").last).to_be_visible()
        mark_s = page.locator("#events option", has_text="mark: <b>kayak").last.get_attribute("value")
        for width in each_size(page):
            page.select_option("#events", mark_s)
            shows_picture_of(12)
            expect(row(page, "FERRY")).to_contain_text("Alarm")
            assert layout_faults(page) == [] and len(labels(page, "camera")) == 2, width
            assert page.title() == "WAS DEGRADED · PLAYBACK · Masthead" and page.locator("#mark").is_hidden()
            for button, count, tick in [("#step-on", 2, 15), ("#step-back", 4, 9)]:
                for _ in range(count):
                    page.tap(button)
                shows_picture_of(tick)
        tap(page, 0, 48)
        expect(page.locator("#probe-text")).to_contain_text("hidden from lidar")
        expect(page.locator("#notes")).to_contain_text("A simulation.")
        page.select_option("#cameras", HTML_NAME)
        for _ in range(9):  # from the frame of tick 11 to the first, where no picture has been taken yet
            page.tap("#step-back")
        expect(page.locator("#camera")).to_be_hidden()
        page.select_option("#pace", "4")
        page.tap("#play")
        expect(page.locator("#state")).to_have_text("WAS BLIND")
        expect(page.locator("#play")).to_have_attribute("aria-pressed", "false")
        expect(page.locator("#cause")).to_contain_text("In grey")
        assert row(page, "FERRY").is_visible() and count_of(page, FREE) == 0
        page.tap("#time", position={"x": 1, "y": 22})
        expect(page.locator("#elapsed")).to_contain_text("0:00.0 /")


def test_a_black_box_that_is_still_being_recorded_grows_on_the_page(browser, tmp_path):
    writer, began_s = FileWriter(tmp_path, 10**9, black_box_pb2.BlackBoxHeader(format=1)), steady_s()

    def record(seconds):
        for second in seconds:
            scene = black_box_pb2.RecordedScene(scene=encode_scene(Scene(sequence=second)))
            writer.write("/scenes", scene.SerializeToString(), began_s + second)

    record(range(3))
    with viewing(tmp_path) as view, opened(browser, view.url) as page:
        expect(page.locator("#events option")).to_have_text(["Events (0)"])
        record(range(3, 16))
        mark = black_box_pb2.RecordedEvent(kind=black_box_pb2.EVENT_KIND_MARK, text="kayak")
        writer.write("/events", mark.SerializeToString(), began_s + 15.25)
        expect(page.locator("#events option")).to_have_text(["Events (1)", "0:15 mark: kayak"])
        expect(page.locator("#ticks i[data-kind=mark]")).to_have_count(1)
        page.select_option("#events", index=1)
        expect(page.locator("#elapsed")).to_have_text(re.compile(r"0:15\.\d / 0:15"))
    writer.end_file()


def test_the_badge_outlasts_a_restart_and_a_long_fault_stays_in_the_page(browser, tmp_path):
    address = f"unix:{tmp_path}/{'s' * (100 - len(str(tmp_path)))}"
    with viewing("--server", address) as view, opened(browser, view.url) as page:
        for width in each_size(page):
            expect(page.locator("#cause")).to_have_text(f"No answer from a daemon at {address}.")
            assert layout_faults(page) == [], width
        with running_daemon("--model", "none", listen=address), feeding(address, source=Source.REPLAY):
            expect(row(page, "FERRY")).to_be_visible()
            expect(page.locator("#black-box")).to_have_text("Black box: off")
            expect(page.locator("#mark")).to_be_hidden()
        with running_daemon("--model", "none", listen=address):
            expect(page.locator("#cause")).to_contain_text("Nothing has fed this daemon yet. In grey")
            expect(page.locator("#source")).to_have_text("REPLAY")
            expect(page.locator("#latency")).to_have_text("no frames now")


def test_a_still_s_detections_are_named_though_it_has_no_tracks(browser, daemon, data):
    take = next(open_recording(data / "waterscenes-raw", None).takes)
    with (
        viewing("--server", daemon.address) as view,
        opened(browser, view.url) as page,
        Client(daemon.address) as client,
        client.feed(take.rig, Source.REPLAY) as feeder,
    ):
        scene = feeder.send(take.frame).scene
        names = {each.label for each in scene.detections if each.image_box} - {""}
        expect(page.locator("#state")).to_have_text("WAITING")
        for _ in each_size(page):
            assert eventually(lambda: set(labels(page, "camera"))) <= names
        expect(page.locator("#tracks tbody")).to_have_count(0)
