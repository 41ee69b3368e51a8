"""The words and rows that the terminal and the report share."""

from collections.abc import Sequence

from skysift.evaluation.compare import Difference
from skysift.evaluation.run import Evaluation
from skysift.evaluation.score import Score


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def protocol_of(score: Score) -> str:
    cap = score.max_detections
    return {
        "coco": f"COCO-style, the best {cap} detections per image and class",
        "visdrone": f"VisDrone's official protocol, the first {cap} detections per image",
        "uavdt": "UAVDT's official protocol, one vehicle class at IoU 0.7, "
        + (f"the best {cap} detections per image" if cap else "no cap"),
    }[score.protocol]


def input_of(evaluation: Evaluation) -> str:
    """How the pictures were fed to the model."""
    if evaluation.search is None:
        return "predictions from a file, which does not say how they were made"
    search, settings = evaluation.search, evaluation.search["settings"]
    parts = [f"tile {settings['tile']}", f"size {settings['size'] or 'auto'}"]
    for used in search["models"]:
        lowest, highest = (end(used["thresholds"].values()) for end in (min, max))
        parts.append(f"threshold {lowest:.3g}" + (f" to {highest:.3g}" if highest > lowest else ""))
        parts += [f"NMS IoU {used['nms_iou']:g}", used["engine"]]
    parts.append("every fitting label" if settings["multi_label"] else "one label per object")
    return "; ".join(filter(None, [", ".join(dict.fromkeys(parts)), search.get("views")]))


def prompts_of(evaluation: Evaluation) -> str:
    pairs = evaluation.prompts.items()
    return ", ".join(name if name == prompt else f"{name}={prompt}" for name, prompt in pairs)


def headline(scores: Sequence[Score]) -> dict[str, list[float | None]]:
    """Each figure's title, and its value in each score."""
    titles = {"AP": "ap", "AP50": "ap50", "AP75": "ap75"}
    if scores[0].rules.image_weighted:
        titles["AP, plain class mean"] = "ap_class_mean"
    titles |= {f"AP {size}": f"ap_{size}" for size in ("small", "medium", "large")}
    rows = {title: [getattr(score, name) for score in scores] for title, name in titles.items()}
    for cap in scores[0].recall:
        rows[f"Recall at {cap}" if cap else "Recall"] = [score.recall[cap] for score in scores]
    return rows


def verdict(difference: Difference) -> str:
    """A difference in AP, and whether it stands out from the noise."""
    outcome = "a gain" if difference.low > 0 else "a loss"
    return (
        f"{difference.ap:+.3f} AP, {difference.confidence:.0%} interval {difference.low:+.3f} to "
        f"{difference.high:+.3f} over {difference.units:,} {difference.resampled}: "
        f"{outcome if difference.clear else 'cannot be told from noise'}"
    )
