import pytest

from masthead.calibration.inputs import IMAGE_SUFFIXES, find_files
from masthead.calibration.pairing import pair_files
from masthead.messages import InputError
from masthead.recordings.recording import stamp_from_name


def paired(folder, names, images=None, scans=None):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(b"x" * (1 if "target" in name else 30))
    found = find_files(folder, images, IMAGE_SUFFIXES), find_files(folder, scans, (".pcd", ".bin"))
    pairs, notes = pair_files(*found, stamp_from_name)
    assert len({pair.name for pair in pairs}) == len(pairs)
    return {
        pair.image.relative_to(folder).as_posix(): pair.scan.relative_to(folder).as_posix() for pair in pairs
    }, notes


@pytest.mark.parametrize(
    ("image", "scan", "keys"),
    [
        ("{0}.jpg", "{0}.pcd", (1, 2, 10)),
        ("img/cam0_{0:03}.PNG", "clouds/vlp16_{0}.pcd", (1, 2, 10)),
        ("images/{0}.png", "scans/{0}_scan.pcd.bin", (0, 2, 10)),
        ("{0}_image.png", "{0}_cloud.pcd", ("near", "far", "left")),
        ("pose{0}/image.png", "pose{0}/cloud.pcd", (1, 2, 10)),
        ("cam/170000000{0}.950.png", "lidar/170000000{0}990000000.pcd", (1, 2, 5)),
    ],
)
def test_names_as_people_give_them(tmp_path, image, scan, keys):
    expected = {image.format(key): scan.format(key) for key in keys}
    assert paired(tmp_path, [*expected, *expected.values(), "overlay.png", "._1.pcd"]) == (expected, [])


def test_whole_scans_are_taken_over_cut_out_boards(tmp_path):
    forms = "images/pose{}.png", "pcd/pose{}_full.pcd", "pcd/pose{}_target.pcd"
    pairs, notes = paired(tmp_path, [form.format(key) for form in forms for key in (1, 5, 10)])
    assert pairs == {forms[0].format(key): forms[1].format(key) for key in (1, 5, 10)}
    assert "pose*_full.pcd" in notes[0]


def test_a_missing_file_shifts_no_pair_and_is_noted(tmp_path):
    pairs, notes = paired(tmp_path, ["a1.png", "a2.png", "a3.png", "b1.pcd", "b3.pcd", "b4.pcd"])
    assert pairs == {"a1.png": "b1.pcd", "a3.png": "b3.pcd"}
    assert notes == ["No scan goes with a2.png.", "No image goes with b4.pcd."]


@pytest.mark.parametrize(
    ("forms", "option", "choice"),
    [
        (("left/{}.png", "right/{}.png", "{}.pcd"), "images", "right"),
        (("{}.png", "fore_{}.pcd", "aft_{}.pcd"), "scans", "aft_*"),
    ],
)
def test_two_sensors_of_a_kind_need_a_choice(tmp_path, forms, option, choice):
    names = [form.format(key) for form in forms for key in range(4)]
    with pytest.raises(InputError, match=f"choose one with --{option} '"):
        paired(tmp_path, names)
    pairs, _ = paired(tmp_path, names, **{option: choice})
    assert len(pairs) == 4 and all(choice.strip("*") in image + scan for image, scan in pairs.items())


@pytest.mark.parametrize(
    "names",
    [["a.png", "b.png", "c.pcd", "d.pcd"], ["1700000001.png", "1700000011.png", "1700000003.pcd", "1700000013.pcd"]],
)
def test_files_are_never_paired_by_order(tmp_path, names):
    with pytest.raises(InputError, match="same name or number"):
        paired(tmp_path, names)


def test_too_many_pairs(tmp_path):
    with pytest.raises(InputError, match="201 is over the limit of 200"):
        paired(tmp_path, [f"{key}.{suffix}" for key in range(201) for suffix in ("png", "pcd")])
