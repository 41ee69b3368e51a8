"""`skysift evaluate`."""

import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from skysift.cli.options import ModelOptions
from skysift.cli.terminal import print_table, progress
from skysift.errors import UsageError
from skysift.vocabulary import Vocabulary

if TYPE_CHECKING:
    from skysift.datasets.dataset import Dataset
    from skysift.evaluation.compare import Difference
    from skysift.evaluation.run import Evaluation


def evaluate(
    dataset: Path,
    /,
    *,
    model: list[str] | None = None,
    predictions: list[Path] | None = None,
    protocol: Literal["coco", "visdrone", "uavdt"] = "coco",
    max_detections: int | None = None,
    split: Literal["train", "val", "test", "all"] | None = None,
    prompts: str | None = None,
    one_label: bool = False,
    json: bool = False,
    report: Path | None = None,
    fit_thresholds: Path | None = None,
    save_predictions: Path | None = None,
    submission: Path | None = None,
    options: ModelOptions | None = None,
) -> int:
    """Score a model, or anyone's predictions, on a labelled dataset.

    Repeat --model or --predictions to compare. Predictions come before models, and each later one
    is compared with the first.

    Parameters
    ----------
    dataset
        A folder, YAML or JSON: VisDrone, UAVDT, COCO, YOLO or Pascal VOC.
    model
        A name, hub id, checkpoint file or folder. By default auto.
    predictions
        A detect output, JSON Lines, COCO results, or a folder of VisDrone, UAVDT or YOLO results.
    protocol
        COCO-style, or the rules of a benchmark's own toolkit.
    max_detections
        By default 500 per image and class (coco), 500 per image (visdrone) or no cap (uavdt).
    split
        By default val, or else test, or else whichever there is.
    prompts
        Other words for some classes, such as "motor=scooter, people=person".
    one_label
        Give each object only its best label, as detect does.
    json
        Print JSON.
    report
        Write an HTML page with curves, confusions and the worst images.
    fit_thresholds
        Write each class's best threshold to this file, for detect --threshold.
    save_predictions
        Write the predictions as JSON Lines, to score them again without the model.
    submission
        Write the predictions to this folder in the form that VisDrone's server takes.
    """
    from skysift.evaluation import predictions as saved
    from skysift.evaluation import run, thresholds
    from skysift.evaluation.compare import compare

    sources: list[dict[str, Any]] = [{"predictions": path} for path in predictions or []]
    sources += [{"model": name} for name in model or ([] if sources else ["auto"])]
    if len(sources) > 1 and (fit_thresholds or save_predictions or submission):
        raise UsageError("--fit-thresholds, --save-predictions and --submission take one model")
    _protect(
        [report, fit_thresholds, save_predictions], submission, [dataset, *(predictions or [])]
    )
    options = options or ModelOptions()
    shared: dict[str, Any] = {
        "protocol": protocol,
        "max_detections": max_detections,
        "split": split,
        "prompts": _parse_prompts(prompts),
        "settings": options.settings(),
        "multi_label": not one_label,
        "device": options.device,
        "precision": options.precision,
    }
    results: list[Evaluation] = []
    labelled: Path | Dataset = dataset
    for source in sources:
        with progress("Searching") as update:
            results.append(run.evaluate(labelled, **source, **shared, progress=update))
        labelled = results[0].dataset
        for warning in results[-1].warnings:
            print(f"{results[-1].name}: {warning}", file=sys.stderr)
    first = results[0]
    differences = [compare(first.score, other.score) for other in results[1:]]
    (_print_json if json else _print_tables)(results, differences)
    if save_predictions:
        saved.save_predictions(save_predictions, first.dataset, first.predictions.found)
    if submission:
        saved.save_submission(submission, first.dataset, first.predictions.found)
    if fit_thresholds:
        fitted = thresholds.fit_thresholds(first.score)
        thresholds.save_thresholds(fit_thresholds, fitted, first.score.dataset.prompts)
    if report:
        from skysift.evaluation.report import write_report

        write_report(report, results, differences)
    return int(any(result.predictions.failed for result in results))


def _protect(files: list[Path | None], submission: Path | None, inputs: list[Path]) -> None:
    """Before the slow part, refuse outputs that cannot be written or would replace an input."""
    taken = {file.resolve() for path in inputs for file in (path, path / "detections.jsonl")}
    for file in filter(None, files):
        if file.is_dir() or file.resolve() in taken:
            raise UsageError(f"{file} is a folder, an input or another output; name a new file")
        taken.add(file.resolve())
    # A submission's files have the same names as the dataset's own annotations.
    if submission and submission.exists() and (submission.is_file() or any(submission.iterdir())):
        raise UsageError(f"--submission needs a new or empty folder, which {submission} is not")


def _parse_prompts(text: str | None) -> dict[str, str]:
    prompts = Vocabulary.parse(text).prompts if text else {}
    if several := [name for name, words in prompts.items() if len(words) > 1]:
        raise UsageError(f"--prompts takes one prompt for each class, but {several[0]!r} has more")
    return {name: words[0] for name, words in prompts.items()}


def _print_json(results: list["Evaluation"], differences: list["Difference"]) -> None:
    compared = [
        {**other.to_json(), "difference": {**vars(difference), "clear": difference.clear}}
        for other, difference in zip(results[1:], differences, strict=True)
    ]
    print(dumps(results[0].to_json() | ({"compared": compared} if compared else {}), indent=2))


def _print_tables(results: list["Evaluation"], differences: list["Difference"]) -> None:
    from skysift.evaluation import summary

    first, scores = results[0], [result.score for result in results]
    names = [result.name for result in results]
    images = f"{len(first.dataset.samples):,} images"
    print(f"{first.dataset.title}, {images}. {summary.protocol_of(first.score)}.")
    for result in results:
        print(f"{result.name}: {summary.input_of(result)}")
    for prompts in dict.fromkeys(map(summary.prompts_of, results)):
        print(f"Prompts: {prompts}")
    print()
    rows = [(title, *map(summary.figure, row)) for title, row in summary.headline(scores).items()]
    print_table(("", *names), rows)
    print()
    rows = [
        (name, f"{own.boxes:,}", *(summary.figure(score.classes[name].ap) for score in scores))
        for name, own in first.score.classes.items()
    ]
    print_table(("AP by class", "Boxes", *names), rows)
    for name, difference in zip(names[1:], differences, strict=True):
        print(f"\n{name} against {first.name}: {summary.verdict(difference)}")
