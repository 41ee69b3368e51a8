"""Detections as a COCO dataset, with a score on each annotation."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from skysift.datasets.build import extents
from skysift.files import replacing
from skysift.outputs.records import Picture


def write_coco(path: Path, pictures: Iterable[Picture], labels: Sequence[str]) -> None:
    """Ids count from 1, as CVAT requires. File names are relative to `path`."""
    images: list[dict[str, object]] = []
    written = 0
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write('{"info": {"description": "Detections by Skysift"}, "annotations": [')
        for picture in pictures:
            images.append({"id": len(images) + 1, **_image(picture, path.parent)})
            found = picture.found
            columns = extents(found.boxes).tolist(), found.classes.tolist(), found.scores.tolist()
            for box, index, score in zip(*columns, strict=True):
                written += 1
                annotation = {"id": written, "image_id": len(images), "category_id": index + 1}
                annotation |= {"bbox": box, "area": round(box[2] * box[3], 4), "iscrowd": 0}
                file.write(",\n" if written > 1 else "\n")
                file.write(json.dumps({**annotation, "score": score}))
        categories = [{"id": index, "name": name} for index, name in enumerate(labels, 1)]
        file.write(
            f'\n], "images": {json.dumps(images)},\n"categories": {json.dumps(categories)}}}\n'
        )


def _image(picture: Picture, home: Path) -> dict[str, object]:
    size = {"width": picture.width, "height": picture.height}
    source = picture.source
    if picture.frame is not None:
        return {"file_name": f"{picture.name}.jpg", **size, "frame": picture.frame}
    photo, home = source.parent.resolve() / source.name, home.resolve()
    if photo.anchor == home.anchor:  # No relative path leads to another drive.
        photo = Path(os.path.relpath(photo, home))
    return {"file_name": photo.as_posix(), **size}
