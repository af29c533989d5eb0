"""`masthead pick` and `masthead label`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from rich.progress import Progress

from masthead.cli.config_file import read_config
from masthead.cli.terminal import note, print_line, progress_bar
from masthead.client import load_rig
from masthead.labelling.evidence import fingerprint, read_evidence
from masthead.labelling.examining import examine
from masthead.labelling.labels import Teacher, label_image
from masthead.labelling.picking import is_near_in_time, pick, write_picked
from masthead.labelling.yolo_export import YoloExport
from masthead.messages import CameraImage, InputError, SensorKind
from masthead.perception.camera import decode_image
from masthead.recordings import RecordedFrame, Recording, open_recording
from masthead.recordings.loose_files import IMAGE_SUFFIXES, files_in
from masthead.recordings.recording import TimeWindow
from masthead.server.runtime.process import tune_process

_TEACHERS_CLASSES = "boat", "sailor"
_NEEDS = "it needs a camera with a position in the rig, an IMU, and a LiDAR or a radar, for 10 s or more"


def pick_frames(
    source: Path, folder: Path, rig: Path | None, model: str | None, config: Path | None, count: int, window: TimeWindow
) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError("--out", f"{folder} exists; choose a new or empty folder")
    settings = read_config(config, {"model": model})
    recording = open_recording(
        source, load_rig(rig) if rig else None, start_s=window.start_s, duration_s=window.duration_s
    )
    tune_process()
    if (network := settings.open_model()) is None:
        raise InputError("--model", "frames are picked by a model's mistakes, so it cannot be none")
    with closing(network), progress_bar("Comparing") as progress:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # A black box is private, and so are its pictures.
        picked = pick(examine(_frames(source, recording, progress), network, settings.perception), count)
    if not picked.examined_count:
        raise InputError(str(source), f"no image could be compared: {_NEEDS}")
    write_picked(picked, folder)
    print_line(
        f"Compared {picked.examined_count} images with the ranging sensors. Wrote {len(picked.to_learn)} to learn "
        f"from, and {len(picked.held_out)} from the last fifth to score on, in {folder}."
    )
    if picked.to_learn:
        print_line(f"Next: masthead label {folder} --out FOLDER")
    else:
        note("There is nothing to learn from: the recording is too short, or the model agrees with the sensors.")


def label_images(source: Path, folder: Path, licence: str, every: int, use_teacher: bool) -> None:
    paths = files_in(source, IMAGE_SUFFIXES)[::every]
    if not paths:
        raise InputError(str(source), "expected a folder from `masthead pick`, or one with JPEG or PNG images")
    known = [read_evidence(path)[0] for path in paths]
    were_picked = [(source / "evidence" / f"{path.stem}.json").exists() for path in paths]
    if not use_teacher and not all(were_picked):
        raise InputError("--no-teacher", f"nothing else can label {paths[were_picked.index(False)]}")
    teacher = _open_teacher() if use_teacher else None

    classes = {box.label for each in known for box in (*each.measured, *each.rough, *each.detected)}
    labellers = ["Masthead's tracks, map and network"] * any(were_picked) + ([teacher.names] if teacher else [])
    export = YoloExport(
        folder,
        classes.union(_TEACHERS_CLASSES if teacher else ()) or {"boat"},
        {licence, *(each.licence for each in known)},
        ", with ".join(labellers),
    )
    names = {path: _name(path) for path in paths}
    earlier = {held_out: export.names(held_out=held_out) for held_out in (False, True)}
    new = {path: evidence for path, evidence in zip(paths, known, strict=True) if not export.has(names[path])}
    # Two picks of one recording can overlap, and what one holds out must not be learned from the other.
    waiting = [
        path for path, evidence in new.items() if not is_near_in_time(names[path], earlier[not evidence.held_out])
    ]
    boxes = Counter[str]()
    with progress_bar("Labelling") as progress:
        for path in progress.track(waiting):
            image = decode_image(CameraImage("", 0, path.read_bytes()))
            if isinstance(image, InputError):
                raise InputError(str(path), f"{image.cause}. Remove it, and run this again to go on")
            assert not isinstance(image.data, bytes)
            evidence, water = read_evidence(path)
            labels = label_image(image.data, evidence, water, teacher)
            export.add(names[path], image.data, labels, held_out=evidence.held_out)
            boxes.update(box.label for box in labels.boxes)
    found = ", ".join(f"{count} {label}" for label, count in boxes.most_common()) or "no boxes"
    print_line(f"Labelled {len(waiting)} images in {folder}: {found}. They are model-labelled, so look at them.")
    if left_out := len(new) - len(waiting):
        print_line(f"{left_out} images are left out, since the other split already has images of the same moments.")
    if kept := len(paths) - len(new):
        print_line(f"{kept} images already had labels there, which are unchanged.")
    print_line(f"Next: masthead train {folder} --model BUNDLE --out FOLDER")


def _name(image: Path) -> str:
    ending = f"-{fingerprint(image.read_bytes())}"
    return image.stem.removesuffix(ending)[:100] + ending


def _open_teacher() -> Teacher:
    try:
        from masthead.labelling.teachers import Teachers
    except ModuleNotFoundError as error:
        cause = f'run pip install "masthead[teachers]", or give --no-teacher. {error}'
        raise InputError("--teacher", cause) from None
    return Teachers()


def _frames(source: Path, recording: Recording, progress: Progress) -> Iterator[RecordedFrame]:
    task = progress.add_task("", total=1.0)
    for index, recorded in enumerate(recording.takes):
        while recording.notes:
            note(recording.notes.pop(0))
        if not index and not recorded.rig.of_kind(SensorKind.CAMERA):
            raise InputError(str(source), f"it has no camera: {_NEEDS}")
        progress.update(task, completed=recorded.progress)
        yield recorded
