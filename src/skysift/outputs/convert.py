"""A finished `detect` folder in the formats that other tools read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from skysift.errors import UsageError
from skysift.files import replacing_folder
from skysift.outputs.coco import write_coco
from skysift.outputs.records import Output
from skysift.outputs.visdrone import categories_of, write_visdrone
from skysift.outputs.yolo import write_yolo

LabelFormat: TypeAlias = Literal["coco", "yolo", "visdrone"]


def check_format(format: LabelFormat, labels: Sequence[str]) -> None:
    """Refuse before a long run what `convert_output` would refuse after it."""
    if format not in get_args(LabelFormat):
        raise UsageError(f"format must be one of {get_args(LabelFormat)}, but is {format!r}")
    if format == "visdrone":
        categories_of(labels)


def convert_output(folder: str | Path, format: LabelFormat) -> Path:
    """Write `coco.json`, `yolo/` or `visdrone/` in `folder`, replacing an earlier one whole."""
    folder = Path(folder)
    output = Output(folder)
    check_format(format, output.labels)
    if format == "coco":
        write_coco(folder / "coco.json", output, output.labels)
        return folder / "coco.json"
    target = folder / format
    with replacing_folder(target) as new:
        if format == "yolo":
            write_yolo(new, output, output.labels)
        else:
            write_visdrone(new, ((picture.name, picture.found) for picture in output))
    return target
