"""The review's requests as the page makes them, and output folders with known boxes."""

import http.client
import json
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from skysift.detections import Detections
from skysift.jobs.folder import LOG, claim
from skysift.jobs.lines import encode, result_line
from skysift.jobs.plan import find_sources


def write_run(folder, photos, size, labels=("car", "person"), model="known"):
    """`photos` maps each path to rows of label, score and box. It replaces an earlier job."""
    stamps, _ = find_sources(list(photos), folder)
    job = {"labels": list(labels), "models": [{"name": model}]}
    with claim(folder, job, stamps, overwrite=True), (folder / LOG).open("wb") as file:
        for path, rows in photos.items():
            records = [dict(zip(("label", "score", "box"), row, strict=True)) for row in rows]
            file.write(
                encode(result_line(str(path), size, Detections.from_records(records, labels)))
            )
    return folder


def features(path):
    return [feature["properties"] for feature in json.loads(Path(path).read_bytes())["features"]]


class Refused(Exception):
    pass


class Tab:
    def __init__(self, address, name="first"):
        self.host, self.name, self.root = urlsplit(address).netloc, name, "/api/"
        self.run = self.get("run")
        self.root += f"{self.run['edition']}/"

    def send(self, method, path, body=None, **headers):
        """The status and the body, for a path exactly as it is written."""
        connection = http.client.HTTPConnection(self.host, timeout=120)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, body, {"Content-Type": "application/json", **headers})
        response = connection.getresponse()
        answer = response.status, response.read()
        connection.close()
        return answer

    def fetch(self, path, content=None):
        method, body = ("GET", None) if content is None else ("POST", json.dumps(content))
        status, answer = self.send(method, self.root + path, body)
        if status != 200:
            raise Refused(f"{status} {json.loads(answer)['error']}")
        return answer

    def get(self, path):
        return json.loads(self.fetch(path))

    def post(self, path, **content):
        return json.loads(self.fetch(path, {"tab": self.name, **content}))

    def task(self, path, **content):
        name = self.post(path, **content)["task"]
        while "result" not in (status := self.get(f"tasks/{name}")):
            if "error" in status:
                raise Refused(status["error"])
            time.sleep(0.02)
        return status["result"]

    def export(self, format, **view):
        return Path(self.task("export", format=format, **view)["path"])

    def boxes(self, picture):
        return self.get(f"pictures/{picture}")["boxes"]

    def table(self, picture):
        return sorted((box["label"], box["state"], box["box"]) for box in self.boxes(picture))

    def near(self, picture, corners):
        return min(
            self.boxes(picture), key=lambda box: np.abs(np.subtract(box["box"], corners)).sum()
        )

    def judge(self, box, action="accept", **more):
        self.post("judge", boxes=[[box["picture"], box["id"]]], action=action, **more)

    def draw(self, picture, label, box):
        return self.post("add", picture=picture, boxes=[{"label": label, "box": list(box)}])["ids"][
            0
        ]

    def check(self, picture, **view):
        self.post("check", picture=picture, checked=True, **view)
