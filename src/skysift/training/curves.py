"""A run's metrics as one SVG picture, with a panel for each."""

from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from skysift.files import write_text

_WIDTH, _HEIGHT, _COLUMNS = 320, 200, 3
_LEFT, _TOP, _RIGHT, _BOTTOM = 62, 30, 305, 172
_POINTS = 200  # A longer series is averaged down, which also calms its noise.
_NOT_DRAWN = ("step", "seconds", "images")


def draw_curves(records: list[dict[str, Any]], path: Path) -> None:
    """Draw each metric against the step."""
    names = [n for n in dict.fromkeys(n for r in records for n in r) if n not in _NOT_DRAWN]
    panels = [
        f'<g transform="translate({index % _COLUMNS * _WIDTH} {index // _COLUMNS * _HEIGHT})">'
        + _panel(name, np.array([(r["step"], r[name]) for r in records if name in r], float))
        + "</g>"
        for index, name in enumerate(names)
    ]
    height = -(-len(names) // _COLUMNS) * _HEIGHT
    write_text(
        path,
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_COLUMNS * _WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="white"/>'
        f"{''.join(panels)}</svg>",
    )


def _panel(name: str, series: np.ndarray) -> str:
    series = np.array([part.mean(0) for part in np.array_split(series, min(len(series), _POINTS))])
    low, high = series.min(0), series.max(0)
    shares = (series - low) / np.maximum(high - low, 1e-12)
    points = shares * [_RIGHT - _LEFT, _TOP - _BOTTOM] + [_LEFT, _BOTTOM]
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        f'<text x="{_LEFT}" y="20" font-size="13" font-weight="bold">{escape(name)}</text>'
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="#999"/>'
        f'<polyline points="{line}" fill="none" stroke="#1f6fb5" stroke-width="1.5"/>'
        f'<circle cx="{points[-1, 0]:.1f}" cy="{points[-1, 1]:.1f}" r="2.5" fill="#1f6fb5"/>'
        f'<text x="{_LEFT}" y="{_BOTTOM + 14}">{low[0]:.0f}</text><g text-anchor="end">'
        f'<text x="{_RIGHT}" y="{_BOTTOM + 14}">step {high[0]:.0f}</text>'
        f'<text x="{_LEFT - 4}" y="{_TOP + 8}">{high[1]:.3g}</text>'
        f'<text x="{_LEFT - 4}" y="{_BOTTOM}">{low[1]:.3g}</text></g>'
    )
