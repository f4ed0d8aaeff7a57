"""Samples become a table of medians, ratios and verdicts."""
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import Optional

from runner.experiments import Experiment, Sample, Skipped
from runner.rows import Comparison, Figure, Row, Target

HEADINGS = ["row", "unit", "Weft", "against", "its figure", "ratio", "target", "verdict"]
NUMERIC_COLUMNS = {2, 4, 5}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Results:
    def __init__(self) -> None:
        self.samples: dict[Experiment, list[Sample]] = defaultdict(list)
        self.problems: dict[Experiment, Exception] = {}

    def values(self, figure: Figure) -> list[float]:
        if figure.experiment in self.problems:
            return []
        return [sample[figure.name] for sample in self.samples[figure.experiment]]

    def median(self, figure: Figure) -> Optional[float]:
        values = self.values(figure)
        return statistics.median(values) if values else None

    def cell(self, figure: Figure) -> str:
        median = self.median(figure)
        if median is None:
            problem = self.problems.get(figure.experiment)
            return "not run" if problem is None else "skipped" if isinstance(problem, Skipped) else "FAILED"
        values = self.values(figure)
        if len(values) == 1 or median == 0:
            return number(median)
        return f"{number(median)} ±{(max(values) - min(values)) / 2 / abs(median):.0%}"


def describe(target: Target) -> str:
    limit = number(target.limit)
    return {"ratio": f"ratio ≤ {limit}", "excess": f"adds ≤ {limit}", "value": f"≤ {limit}"}[target.kind]


def contrast(kind: str, pairs: list[tuple[float, float]]) -> Optional[float]:
    """The median of each round's own result: the machine's speed drifts more than the sides differ."""
    if kind == "ratio":
        values = [ours / theirs for ours, theirs in pairs if theirs]
    else:
        values = [ours - theirs if kind == "excess" else ours for ours, theirs in pairs]
    return statistics.median(values) if values else None


def compare(row: Row, comparison: Comparison, results: Results) -> list[str]:
    pairs = list(zip(results.values(row.weft), results.values(comparison.figure)))
    target = comparison.target
    quotient = contrast("ratio", pairs)
    ratio = "" if quotient is None else f"{quotient:.2f}"
    verdict = ""
    if target and (judged := contrast(target.kind, pairs)) is not None:
        verdict = "met" if judged <= target.limit else "MISSED"
    return [comparison.label, results.cell(comparison.figure), ratio, describe(target) if target else "",
            verdict]


def table(rows: list[Row], results: Results) -> Iterator[list[str]]:
    for row in rows:
        opening = [row.name, row.unit, results.cell(row.weft)]
        for comparison in row.comparisons:
            yield opening + compare(row, comparison, results)
            opening = [""] * len(opening)


def as_markdown(lines: list[list[str]]) -> list[str]:
    rule = ["--:" if column in NUMERIC_COLUMNS else "---" for column in range(len(HEADINGS))]
    return [f"| {' | '.join(line)} |" for line in (HEADINGS, rule, *lines)]


def as_text(lines: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(HEADINGS, *lines)]
    return ["  ".join(cell.rjust(width) if column in NUMERIC_COLUMNS else cell.ljust(width)
                      for column, (cell, width) in enumerate(zip(line, widths))).rstrip()
            for line in (HEADINGS, *lines)]


def render(rows: list[Row], results: Results, markdown: bool) -> str:
    lines = list(table(rows, results))
    verdicts = [line[-1] for line in lines if line[-2]]
    notes = [f"- Skipped: {problem}" if isinstance(problem, Skipped) else f"- FAILED: {experiment}: {problem}"
             for experiment, problem in results.problems.items()]
    return "\n".join([
        *(as_markdown(lines) if markdown else as_text(lines)),
        "",
        "Figures are medians ± half the range, per operation. The ratio is the median of each round's, "
        "Weft's to the other's: lower is better.",
        f"Targets: {verdicts.count('met')} met, {verdicts.count('MISSED')} missed, "
        f"{verdicts.count('')} not measured.",
        *dict.fromkeys(notes)])
