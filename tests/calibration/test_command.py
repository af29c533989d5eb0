import json
import textwrap

import numpy as np
import pytest
import yaml
from PIL import Image
from typer.testing import CliRunner

from masthead.calibration.inputs import read_grey, read_lens
from masthead.calibration.mounting import Mounting, lens_keys, rig_lines
from masthead.cli.app import app
from masthead.client import load_rig
from masthead.geometry import Pose, rotation_from_rpy
from masthead.messages import InputError
from tests.calibration.yard import FISHEYE, LIDAR_FROM_CAMERA, PINHOLE, errors, good_shots, turned
from tests.support import masthead, rig_of

BOARD_OPTIONS = ["--corners", "5x7", "--square-mm", "100"]
LIDAR = "  mast: {kind: lidar, position_m: [0.5, 0.1, 2], rpy_deg: [1, 6, 100], axes: RFU}\n"
ROS_LENS = """
image_width: 800
image_height: 600
camera_matrix: {data: [620, 0, 403, 0, 622, 296, 0, 0, 1]}
distortion_coefficients: {data: [-0.2, 0.06, 0.001, -0.001, 0]}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The last pose is blank, and the poses' names are markup, mathematics and a terminal's command."""
    folder = tmp_path_factory.mktemp("pairs")
    for index, shot in enumerate([*good_shots(), good_shots()[0]]):
        name = f"[red]$\\x$\x1bc{index}"
        Image.fromarray(shot.grey * (index < 8)).save(folder / f"{name}.png")
        header = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {len(shot.xyz_m)}\nHEIGHT 1\nPOINTS {len(shot.xyz_m)}\n"
        (folder / f"{name}.pcd").write_bytes(f"VERSION 0.7\n{header}DATA binary\n".encode() + shot.xyz_m.tobytes())
    (folder / "bow: 1.yaml").write_text(ROS_LENS)
    return folder


def refusal(*arguments):
    result = CliRunner().invoke(app, ["calibrate", *map(str, arguments)])
    assert isinstance(result.exception, InputError), result.output
    return str(result.exception)


def loaded(folder, lines):
    (folder / "new.yaml").write_text(f"sensors:\n{LIDAR}{lines}", encoding="utf-8")
    return load_rig(folder / "new.yaml").sensors


def test_the_lines_load_as_a_rig_and_give_the_transform_back(folder, tmp_path):
    rig, out, picture = tmp_path / "rig.yaml", tmp_path / "out.json", tmp_path / "overlay.png"
    rig.write_text(f"sensors:\n{LIDAR}  bow: {{kind: camera, fov_deg: 70}}\n")
    result = masthead("calibrate", folder, *BOARD_OPTIONS, "--rig", rig, "--out", out, "--picture", picture)
    assert result.returncode == 0, result.stderr
    assert "Rejected [red]$\\x$?c8: no chessboard" in result.stderr and "\x1bc" not in result.stderr

    sensors, report = loaded(tmp_path, result.stdout), json.loads(out.read_text())
    lidar_from_camera = sensors["mast"].body_from_sensor.inverse() @ sensors["bow"].body_from_sensor
    reported = Pose(*(np.array(report["camera_from_lidar"][key]) for key in ("rotation", "translation_m")))
    assert np.less(errors(lidar_from_camera, reported.inverse()), (0.002, 0.0001)).all()
    assert np.less(errors(lidar_from_camera), (0.5, 0.02)).all()
    assert sensors["bow"].lens == PINHOLE and "calibration: " in result.stdout
    assert report["sensors"] == yaml.safe_load(textwrap.dedent(result.stdout)) and report["warnings"] == []
    assert [pose["used"] for pose in report["poses"]] == [True] * 8 + [False]
    with Image.open(picture) as drawn:
        assert np.ptp(np.asarray(drawn.convert("RGB")), axis=2).astype(bool).mean() > 0.01  # points, on grey images


def test_a_refusal_gives_the_reasons_and_no_lines_or_files(folder, tmp_path):
    (tmp_path / "out.json").write_text("earlier")
    result = masthead("calibrate", folder, *BOARD_OPTIONS, "--images", "*[0-28].png", "--out", tmp_path / "out.json")
    assert result.returncode == 1 and result.stdout == "" and (tmp_path / "out.json").read_text() == "earlier"
    assert "c8: no chessboard" in result.stderr and "error: too few poses: 3 of 4" in result.stderr


def test_what_is_missing_or_would_be_overwritten_is_named(folder, tmp_path):
    assert "--corners 5x7 --square-mm 95" in refusal(folder)
    assert "say where with --images" in refusal(tmp_path, *BOARD_OPTIONS)
    assert "not a folder" in refusal(tmp_path / "absent", *BOARD_OPTIONS)
    assert "without --rig" in refusal(folder, *BOARD_OPTIONS, "--lidar", "mast")
    assert "overwritten" in refusal(folder, *BOARD_OPTIONS, "--out", folder / "bow: 1.yaml")
    assert "overwritten" in refusal(folder, *BOARD_OPTIONS, "--picture", next(folder.glob("*.png")))
    for name in ("1.png", "2.png", "1.pcd", "2.pcd"):
        (tmp_path / name).write_text("cut short")
    assert "--lens: name the camera's" in refusal(tmp_path, *BOARD_OPTIONS)
    assert "1.pcd: cannot read" in refusal(tmp_path, *BOARD_OPTIONS, "--lens", folder / "bow: 1.yaml")


@pytest.mark.parametrize("name", ["no", "12", 'a: "b" #\x1b\x85\u00e5\U0001f6a4'])
def test_a_camera_keeps_its_name_its_axes_and_a_lens_that_has_no_file(tmp_path, name):
    lidar = loaded(tmp_path, "")["mast"].model_dump(exclude_none=True)
    rig = rig_of(mast=lidar, **{name: {"kind": "camera", "fov_deg": 90, "axes": "LUF"}})
    keys = Mounting.from_rig(rig, None, None).keys(LIDAR_FROM_CAMERA.inverse())
    sensors = loaded(tmp_path, rig_lines(name, {**keys, **lens_keys(FISHEYE, None, None)}))
    found = sensors["mast"].body_from_sensor.inverse() @ sensors[name].body_from_sensor
    assert np.less(errors(found), (0.002, 0.0001)).all()
    assert sensors[name].lens == FISHEYE and sensors[name].axes == "LUF"


def test_a_mounting_that_cannot_be_right_is_warned_of():
    def warnings(camera_from_lidar=None, **lidar):
        camera = {"kind": "camera", "fov_deg": 90, "position_m": [0.3, -0.15, 1.75]}
        mounting = Mounting.from_rig(rig_of(mast={"kind": "lidar", **lidar}, bow=camera), None, None)
        return " ".join(mounting.warnings(camera_from_lidar or LIDAR_FROM_CAMERA.inverse()))

    assert warnings(position_m=[0, 0, 2]) == ""
    assert "not on the boat" in warnings()
    assert "from where the rig has it" in warnings(position_m=[0, 0, 2], axes="RFU")
    assert "under the water" in warnings(position_m=[0, 0, 0.1])
    assert "will refuse" in warnings(Pose(turned(0, 0, 0)), position_m=[0, 0, 2])


def test_a_rig_with_several_sensors_needs_their_names():
    rig = rig_of(fore={"kind": "lidar"}, aft={"kind": "lidar"})
    for names, cause in (((None, None), "fore, aft; say which"), ((None, "for"), "'fore'"), (("aft", "aft"), "not a")):
        with pytest.raises(InputError, match=cause):
            Mounting.from_rig(rig, *names)
    assert Mounting.from_rig(rig, "bow", "aft") == Mounting("bow", None, rig.sensors["aft"])


def test_a_plain_lens_file_gives_lines_that_a_rig_loads(tmp_path):
    path = tmp_path / "lens.yaml"
    path.write_text("distortion_model: fisheye\nwidth: 800\nheight: 600\nD: [-0.04, 0.01, 0, 0]\n"
                    "K: [470, 0, 398, 0, 470, 303, 0, 0, 1]\n")  # fmt: skip
    keys = lens_keys(read_lens(str(path)), str(path), tmp_path / "new.yaml")
    assert loaded(tmp_path, rig_lines("bow", {"kind": "camera", **keys}))["bow"].lens == FISHEYE


def test_images_of_sixteen_bits_keep_their_shades_and_broken_ones_are_named(tmp_path):
    Image.fromarray(np.array([[0, 1024, 4096]], np.uint16)).save(tmp_path / "deep.png")
    assert read_grey(tmp_path / "deep.png").tolist() == [[0, 63, 255]]
    (tmp_path / "cut.png").write_bytes((tmp_path / "deep.png").read_bytes()[:30])
    with pytest.raises(InputError, match=r"cut\.png: cannot read it as an image"):
        read_grey(tmp_path / "cut.png")


def test_the_real_pairs_give_the_published_extrinsic(data, tmp_path):
    result = masthead("calibrate", data / "chessboard-lidar", "--out", tmp_path / "out.json")
    assert result.returncode == 0, result.stderr
    poses = json.loads((tmp_path / "out.json").read_text())["poses"]
    assert len(poses) == 8 and all(pose["used"] and pose["scan"].endswith("_full.pcd") for pose in poses)

    published = Pose(rotation_from_rpy(-1.708, -0.025, -1.495), np.array([0.062, 0.010, -0.168]))
    off_deg, off_m = errors(loaded(tmp_path, result.stdout)["camera"].body_from_sensor, published)
    print(f"{off_deg:.2f} degrees and {off_m * 1000:.1f} mm from the published extrinsic")
    assert off_deg < 1.5 and off_m < 0.05
