"""Output folders made from known boxes, as `skysift detect` would leave them."""

import json

import numpy as np
from pyproj import Geod


def write_run(folder, lines, directory="."):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").write_text(json.dumps({"directory": str(directory)}))
    with (folder / "detections.jsonl").open("w") as file:
        for number, row in enumerate(lines):
            for index, found in enumerate(row.get("detections", ())):
                found.setdefault("id", f"{number}-{index}")
            file.write(json.dumps(row) + "\n")
    return folder


def read_lines(folder):
    return [json.loads(text) for text in (folder / "detections.jsonl").read_text().splitlines()]


def line(source, size, boxes, label="car", **more):
    found = [
        {"label": label, "score": 0.8, "box": box} for box in np.asarray(boxes, float).tolist()
    ]
    return {"source": str(source), "width": size[0], "height": size[1], "detections": found, **more}


def flight_lines(shots):
    return [line(shot.path, shot.camera.size, shot.boxes) for shot in shots]


def metres(first, second):
    """The matrix of distances between two lists of latitude and longitude."""
    ours, theirs = np.broadcast_arrays(
        np.reshape(first, (-1, 1, 2)), np.reshape(second, (1, -1, 2))
    )
    return Geod(ellps="WGS84").inv(ours[..., 1], ours[..., 0], theirs[..., 1], theirs[..., 0])[2]


def misses(objects, truth):
    """Each object's distance from its own true place. Fails unless they pair off one to one."""
    apart = metres([(found.lat, found.lon) for found in objects], truth)
    assert sorted(apart.argmin(axis=1)) == list(range(len(truth)))
    return apart.min(axis=1)


def subtitles(cues, seconds=1.0):
    def stamp(index):
        whole, thousandths = divmod(round(index * seconds * 1000), 1000)
        return f"00:{whole // 60:02}:{whole % 60:02},{thousandths:03}"

    return "".join(
        f"{n + 1}\n{stamp(n)} --> {stamp(n + 1)}\n{cue}\n\n" for n, cue in enumerate(cues)
    )
