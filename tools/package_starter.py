"""Make a finished run of the `starter` recipe the model inside the package.

    python tools/package_starter.py RUN TRAIN

It takes the run's last weights, so that validation pictures choose nothing, and measures the INT8
ranges on the training set TRAIN.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from skysift.datasets.read import read_dataset
from skysift.jobs.calibration import Calibration
from skysift.models import checkpoint
from skysift.models.catalogue import STARTER, open_model
from skysift.runtime.export import export_graph
from skysift.training.recipe import read_recipe
from skysift.training.run_folder import RunFolder
from skysift.training.start import trained_card


def package(run: Path, train: Path) -> None:
    model = open_model(RunFolder(run).last)
    card = trained_card(model.card, read_recipe("starter"), read_dataset(train, split="train"))
    calibration, text = Calibration(train, model), model.embed(card.classes)
    with tempfile.TemporaryDirectory() as scratch:
        export_graph(model, text, Path(scratch) / "float.onnx")
        card = replace(card, ranges=dict(calibration.measure(Path(scratch) / "float.onnx")))
    verdict = calibration.compare(replace(model, card=card))
    print(f"Checked {verdict}.")
    card = replace(card, int8_by_default=verdict.harmless)
    checkpoint.write_checkpoint(STARTER, card, model.load_network().state_dict(), text, half=True)


if __name__ == "__main__":
    package(*map(Path, sys.argv[1:]))
