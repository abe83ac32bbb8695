"""Format a Comparison as text, Markdown or JSON."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from thimble.core.text import (
    escape_unprintable,
    format_code_span,
    format_markdown_table,
    format_table,
)
from thimble.dataset import is_imbalanced
from thimble.evaluation.difference import Difference
from thimble.evaluation.matching import MatchedRuns
from thimble.evaluation.statistics import compute_balanced_accuracy
from thimble.project.compare import Comparison, ModelPair

MAX_CLASSES_SHOWN = 4
TABLE_HEADER = "model,split,images,before,after,change,95% interval,fixed,broken,McNemar p,verdict"


def format_json(comparison: Comparison) -> str:
    models = {
        pair.name: {
            **(_summarize_split(pair.splits["test"]) if "test" in pair.splits else {}),
            "validation": _summarize_split(pair.splits["val"]) if "val" in pair.splits else None,
            "params": {
                key: {"base": before, "rev": after}
                for key, (before, after) in pair.changed_params.items()
            },
        }
        for pair in comparison.pairs
    }
    content = {
        "base": comparison.base,
        "rev": comparison.rev,
        "models": models,
        "added": comparison.added_models,
        "removed": comparison.removed_models,
        "warnings": comparison.warnings,
    }
    return json.dumps(content, indent=2, default=str)


def _summarize_split(matched: MatchedRuns) -> dict[str, Any]:
    difference = matched.difference
    return {
        "verdict": difference.verdict,
        "base_accuracy": matched.before.mean(),
        "accuracy": matched.after.mean(),
        "change": difference.change,
        "interval": difference.interval,
        "noise": difference.noise_margin,
        "p_value": difference.p_value if difference.multi_seed_margin is None else None,
        "images": difference.sample_count,
        "groups": len(np.unique(matched.groups)),
        "relabelled": matched.relabeled_count,
        "seeds": [len(matched.before), len(matched.after)],
        "fixed": round(difference.fixed_count),
        "broken": round(difference.broken_count),
        "classes": {
            name: {
                "images": class_difference.sample_count,
                "fixed": round(class_difference.fixed_count),
                "broken": round(class_difference.broken_count),
                "change": class_difference.change,
            }
            for name, class_difference in matched.find_changed_classes().items()
        },
    }


def format_text(comparison: Comparison, is_markdown: bool) -> str:
    escape: Callable[[str], str] = format_code_span if is_markdown else escape_unprintable
    title = f"From {escape(comparison.base)} to {escape(comparison.rev)}"
    rows = [TABLE_HEADER.split(",")] + [
        [escape(pair.name), split, *_format_cells(matched)]
        for pair in comparison.pairs
        for split, matched in pair.splits.items()
    ]
    table = format_markdown_table(rows) if is_markdown else format_table(rows)
    paragraphs = [
        f"### {title}" if is_markdown else title,
        *map(escape, comparison.warnings),
        table if comparison.pairs else "The revisions have no model in common; use --models A B.",
        *(_format_details(pair, escape, bool(comparison.warnings)) for pair in comparison.pairs),
    ]
    for label, names in (
        ("Added", comparison.added_models),
        ("Removed", comparison.removed_models),
    ):
        paragraphs += [f"{label}: {', '.join(map(escape, names))}"] if names else []
    return "\n\n".join(paragraphs)


def _format_cells(matched: MatchedRuns) -> list[str]:
    difference = matched.difference
    p_value = "< 0.001" if difference.p_value < 0.001 else f"{difference.p_value:.3f}"
    return [
        f"{difference.sample_count:,}",
        f"{matched.before.mean():.2%}",
        f"{matched.after.mean():.2%}",
        f"{100 * difference.change:+.2f}",
        " to ".join(f"{100 * bound:+.2f}" for bound in difference.interval),
        f"{difference.fixed_count:.0f}",
        f"{difference.broken_count:.0f}",
        p_value if difference.multi_seed_margin is None else "-",
        difference.verdict,
    ]


def _format_verdict(difference: Difference, is_stale: bool) -> str:
    change = f"{100 * abs(difference.change):.2f} points"
    margin = f"{100 * difference.noise_margin:.2f}"
    if not difference.discordant_count:
        return (
            "has no new result to compare."
            if is_stale
            else "classifies exactly the same images correctly."
        )
    if difference.verdict == "cannot tell":
        return (
            f"changed by {change}. With a constant learning rate, one run cannot tell that from "
            "seed noise; compare several seeds."
        )
    if difference.verdict != "within noise":
        return (
            f"is {difference.verdict} by {change}; sampling and seed noise explain only {margin}."
        )
    if abs(difference.change) <= difference.noise_margin:
        return f"is within noise: it changed by {change}, and noise explains up to {margin}."
    return f"is within noise: only {difference.discordant_count:.0f} images differ."


def _format_details(pair: ModelPair, escape: Callable[[str], str], is_stale: bool) -> str:
    split, matched = list(pair.splits.items())[-1]
    difference, sides = matched.difference, (matched.before, matched.after)
    lines = [f"{escape(pair.name)} {_format_verdict(difference, is_stale)}"]
    if set(matched.split_sizes) != {difference.sample_count}:
        lines.append(
            f"evaluated on the {difference.sample_count:,} {split} images in common, of "
            f"{matched.split_sizes[0]:,} and {matched.split_sizes[1]:,}"
        )
    if matched.relabeled_count:
        lines.append(
            f"{matched.relabeled_count:,} relabeled; both sides are evaluated on the newer labels"
        )
    if difference.multi_seed_margin is not None:
        accuracy_ranges = (
            f"{len(runs)} at {runs.mean(axis=1).min():.2%} to {runs.mean(axis=1).max():.2%}"
            for runs in sides
        )
        lines.append(f"seeds: {' -> '.join(accuracy_ranges)}")
    if is_imbalanced(class_counts := np.bincount(matched.labels)):
        accuracies = (
            f"{compute_balanced_accuracy(runs.mean(axis=0), matched.labels):.2%}" for runs in sides
        )
        lines.append(
            f"balanced accuracy: {' -> '.join(accuracies)}; the majority class baseline is "
            f"{class_counts.max() / difference.sample_count:.2%} accuracy"
        )
    if class_changes := [
        f"{escape(name)} {100 * class_difference.change:+.1f}"
        for name, class_difference in matched.find_changed_classes().items()
    ][:MAX_CLASSES_SHOWN]:
        lines.append(f"most changed classes, in points of recall: {', '.join(class_changes)}")
    for key, values in pair.changed_params.items():
        before, after = ("unset" if value is None else escape(str(value)) for value in values)
        lines.append(f"{escape(key)}: {before} -> {after}")
    return "\n- ".join(lines)
