"""A refit beside its base, on photos that neither was fitted on."""

from dataclasses import dataclass
from typing import Any

from faceparts_training.evaluation import tables

FEW_FACES = 100  # below this, one face moves AP by over a point
LOWER_IS_BETTER = {"missed faces", "false faces", "mistakes", "pose error", "component error"}
# A difference this small is rounding. Missed and false faces trade, so only their sum is judged.
TOLERANCES = {
    "AP": 0.001,
    "mistakes": 0,
    "pose error": 0.05,
    "component error": 0.05,
    "covered AUC": 0.005,
    "turned-away AUC": 0.005,
}


@dataclass(frozen=True)
class Comparison:
    """Of two `Evaluation.figures`. `shares` is how much of each stage was refitted."""

    base: dict[str, Any]
    refit: dict[str, Any]
    shares: dict[str, float]

    @property
    def rows(self) -> dict[str, dict[str, Any]]:
        base, refit = _measures(self.base), _measures(self.refit)
        return {
            name: {"base": base[name], "refit": refit[name]}
            for name in base
            if base[name] is not None and refit[name] is not None
        }

    @property
    def worse(self) -> list[str]:
        """The measures by which the base does better."""
        return [
            name
            for name, row in self.rows.items()
            if name in TOLERANCES
            and (row["refit"] - row["base"]) * (1 if name in LOWER_IS_BETTER else -1)
            > TOLERANCES[name]
        ]

    def __str__(self) -> str:
        refitted = [f"{name} ({share:.0%})" for name, share in self.shares.items() if share]
        kept = [name for name, share in self.shares.items() if not share]
        photos, faces = self.base["photos"], self.base["detection"]["all"]["faces"]
        lines = [
            f"Refitted, with the share that is new: {', '.join(refitted)}, and the boxes.",
            f"Kept, for want of labels or of false windows: {', '.join(kept) or 'nothing'}.",
            "",
            tables.table(f"{photos} held-out photos, {faces} faces", self.rows),
        ]
        if faces < FEW_FACES:
            lines += ["", "So few faces show only large differences."]
        return "\n".join(lines)


def _measures(figures: dict[str, Any]) -> dict[str, Any]:
    detection, pose, parts = figures["detection"]["all"], figures["pose"], figures["components"]
    missed = round((1 - (detection["recall_at_score_0.5"] or 0)) * detection["faces"])
    false = round(detection["false_per_image_at_score_0.5"] * figures["photos"])
    return {
        "AP": detection["ap"],
        "missed faces": missed,
        "false faces": false,
        "mistakes": missed + false,
        "pose error": pose and pose["mae"],
        "component error": parts and parts["error_percent_of_face"],
        "covered AUC": parts and parts["covered_auc"],
        "turned-away AUC": parts and parts["turned_away_auc"],
    }
