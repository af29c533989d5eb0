import json
import re
import subprocess
import sys

import pytest

from masthead.cli.config_file import read_config
from masthead.client import Client
from masthead.messages import Source
from masthead.server import DaemonConfig
from tests.support import MASTHEAD, ROOT, boat_rig, level_frame, masthead, post, read_scenes, running_daemon, scan_boxes

HEAVY = ["numba", "cv2", "scipy", "PIL", "matplotlib", "prometheus_client", "rosbags", "pymap3d"]


def base_install(code, *arguments):
    """Python, with the `server` extra's packages out of reach."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({HEAVY}))\n"
    return subprocess.run([sys.executable, "-c", hide + code, *arguments], capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def fed(tmp_path_factory):
    """A daemon that holds one confirmed track for a minute. A sensor's name would clear the terminal."""
    config = tmp_path_factory.mktemp("config") / "masthead.yaml"
    config.write_text("scene_valid_s: 60\n")
    with running_daemon("--config", config) as daemon, Client(daemon.address) as client:
        with client.feed(boat_rig(**{"\x1b[2J[red]": {"kind": "radar"}}), Source.REPLAY) as feeder:
            for tick in range(6):
                feeder.send(level_frame(tick, scan_boxes([post(30.3, 0)])))
        yield daemon


def test_the_demo_starts_a_daemon_shows_tracks_and_ends(tmp_path):
    result = masthead("demo", "--seconds", 2, "--out", tmp_path / "scenes.jsonl")
    assert result.returncode == 0, result.stderr
    assert "The chart is at http://127.0.0.1:" in result.stdout
    assert "SIMULATION" in result.stdout and "confirmed" in result.stdout
    assert [scene["status"] for scene in read_scenes(tmp_path / "scenes.jsonl")] == ["STATUS_OK"] * 20


def test_watch_on_the_base_install(fed):
    table = base_install("from masthead.cli import main; main()", "watch", "--server", fed.address, "--once").stdout
    assert re.search(r"DEGRADED +REPLAY", table) and re.search(r"1 +confirmed +30\.0", table)
    assert "?[2J[red]: never seen" in table


def test_watch_writes_json_and_ends_quietly_when_its_reader_does(fed):
    assert json.loads(masthead("watch", "--server", fed.address, "--once", "--json").stdout)["tracks"][0]["id"] == "1"
    with subprocess.Popen([*MASTHEAD, "watch", "--server", fed.address, "--json"], stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["status"] == "STATUS_DEGRADED"
        process.terminate()


def test_the_readme_s_planner_runs_on_the_base_install(fed):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert len(example.splitlines()) <= 15
    once = "from masthead.client import Client; w = Client.watch; Client.watch = lambda s: [next(w(s))]\n"
    result = base_install(once + example.replace("127.0.0.1:50051", fed.address))
    assert result.returncode == 0, result.stderr
    assert "track 1" in result.stdout and "free: True" in result.stdout


def test_view_on_the_base_install(fed):
    code = "import sys; from masthead.cli.view import chart_of\nwith chart_of(sys.argv[1], None, 0): print('served')"
    assert re.fullmatch(r"The chart is at http://127.0.0.1:\d+/\nserved\n", base_install(code, fed.address).stdout)


def test_bench_gives_a_table_and_the_same_as_json(tmp_path):
    result = masthead("bench", "--frames", 10, "--out", tmp_path / "bench.json")
    assert result.returncode == 0, result.stderr
    report = json.loads((tmp_path / "bench.json").read_text())
    spans = report["milliseconds"]
    assert spans["network"]["p50"] < spans["total"]["p50"] < spans["client_to_client"]["p50"]
    assert {"decode", "lidar", "radar", "vision", "tracking", "grid"} < spans.keys()
    # There are 27 moored things, and three quays that are cut into parts.
    assert 25 <= report["confirmed_tracks"] - report["shore_tracks"] <= 33 and 3 <= report["shore_tracks"] <= 9
    assert report["memory_mb"] > 50 and report["hardware"]["cores"] >= 1
    assert 0 < spans["total_less_network"]["p50"] < spans["total"]["p50"]
    one, every = report["rates"][0], report["rates"][-1]
    assert (one["cores"], every["cores"]) == (1, report["hardware"]["cores"]) and 0 < one["cores_busy"] < 1.1
    assert report["frames_per_s"] == every["frames_per_s"]
    assert re.search(rf"\n1 +{one['frames_per_s']:.1f} +{one['cores_busy']:.1f}", result.stdout)
    assert re.search(rf"Client to client +{spans['client_to_client']['p50']:.1f} ", result.stdout)


def test_the_manual_s_config_is_the_default_and_its_links_lead_somewhere(tmp_path):
    listing = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/rig.md").read_text(), re.DOTALL)[-1]
    (tmp_path / "masthead.yaml").write_text(listing)
    assert read_config(tmp_path / "masthead.yaml", {}).model_copy(update={"engines_folder": None}) == DaemonConfig()
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (page, anchor)


def test_a_missing_extra_is_named():
    result = base_install("from masthead.cli import main; main()", "demo")
    assert result.returncode == 1 and "masthead[server]" in result.stderr


def test_errors_are_one_line_and_lose_nothing(tmp_path):
    scan, rig, out = tmp_path / "scan.bin", tmp_path / "rig.yaml", tmp_path / "old.jsonl"
    scan.write_bytes(bytes(32))
    rig.write_text("sensors:\n  mast: {kind: lidar, postion_m: [0, 0, 2]}\n")
    out.write_text("kept")
    for arguments, message in [
        ([scan, "--rig", rig, "--out", out], "sensors.mast.postion_m: unknown key; did you mean 'position_m'?"),
        ([tmp_path / "gone", "--out", out], "no such file or folder"),
        ([scan, "--out", scan], "would be overwritten"),
        ([scan, "--picture", tmp_path / "no/a.png"], "a folder that exists"),
    ]:
        result = masthead("replay", *arguments)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
        assert message in result.stderr
    assert (out.read_text(), scan.read_bytes()) == ("kept", bytes(32))
