"""Figures as text for a terminal."""

from collections.abc import Mapping
from typing import Any

HEADINGS = {
    "ap": "AP",
    "recall_at_0.1_false_per_image": "recall at 0.1 false",
    "recall_at_score_0.5": "recall at 0.5",
    "false_per_image_at_score_0.5": "false a photo",
    "calibration_error": "calibration error",
    "mae": "mean",
    "error_percent_of_face": "error, % of face",
    "covered_auc": "covered AUC",
    "turned_away_auc": "turned-away AUC",
}


def report(figures: dict[str, Any]) -> str:
    sections = [
        "{name} {version} on {} photos".format(figures["photos"], **figures["model"]),
        table("Detection", figures["detection"]),
    ]
    for title, key in ("Pose, degrees", "pose"), ("Components", "components"):
        own = figures[key]
        sections.append(table(title, {"all": own}) if own else f"{title}: no labels")
    return "\n\n".join(sections)


def table(title: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    keys = [key for key, value in next(iter(rows.values())).items() if not isinstance(value, dict)]
    lines = [[title, *(HEADINGS.get(key, key) for key in keys)]]
    # A subset's name comes from a file, and must not steer the terminal.
    lines += [[repr(name)[1:-1], *(_cell(row[key]) for key in keys)] for name, row in rows.items()]
    first, *rest = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, rest, strict=True)])
        for name, *cells in lines
    )


def _cell(value: float | None) -> str:
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.3f}"
