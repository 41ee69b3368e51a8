"""Loading a whole detector with transformers."""

from pathlib import Path
from typing import Any

from transformers import AutoModelForZeroShotObjectDetection

from skysift.errors import UsageError
from skysift.models.text import quiet_transformers


def load_detector(folder: Path, **options: Any) -> Any:
    """Refuses a folder that lacks weights, which transformers would fill in at random."""
    with quiet_transformers(folder):
        detector, report = AutoModelForZeroShotObjectDetection.from_pretrained(
            folder, output_loading_info=True, dtype="float32", **options
        )
    if report["missing_keys"]:
        raise UsageError(f"{folder} is no whole detector: it lacks {min(report['missing_keys'])}")
    return detector
