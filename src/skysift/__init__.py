"""Name a thing, and find it in drone photos, video and maps."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `import skysift` is instant and detecting never imports torch.
_PUBLIC = {
    "Detections": "skysift.detections",
    "Detector": "skysift.pipeline.detector",
    "InputError": "skysift.errors",
    "ReadOptions": "skysift.jobs.reading",
    "Settings": "skysift.pipeline.settings",
    "LocateOptions": "skysift.geo.options",
    "SkysiftError": "skysift.errors",
    "UsageError": "skysift.errors",
    "adapt": "skysift.training.adapt",
    "analyze_attention": "skysift.analysis.attention",
    "analyze_cost": "skysift.analysis.cost",
    "analyze_coverage": "skysift.analysis.coverage",
    "analyze_datasets": "skysift.analysis.datasets",
    "analyze_detections": "skysift.analysis.detections",
    "analyze_rank": "skysift.analysis.rank",
    "analyze_shift": "skysift.analysis.shift",
    "analyze_similarity": "skysift.analysis.similarity",
    "background_words": "skysift.training.background",
    "describe_model": "skysift.models.listing",
    "detect_files": "skysift.jobs.detect",
    "evaluate": "skysift.evaluation.run",
    "export": "skysift.jobs.export",
    "export_review": "skysift.review.export",
    "list_models": "skysift.models.listing",
    "load": "skysift.pipeline.detector",
    "locate_run": "skysift.jobs.locate",
    "reproduce": "skysift.reproduction.run",
    "run_demo": "skysift.demo.run",
    "serve_review": "skysift.review.server",
    "train": "skysift.training.train",
}
__all__ = sorted(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'skysift' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)


def __dir__() -> list[str]:
    return __all__
