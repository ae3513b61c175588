"""Markdown tables of outcomes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from statistics import geometric_mean

from measure import Cost


@dataclass
class Outcome:
    """One tool's result on one model."""

    cost: Cost | None = None
    nodes: int | None = None
    run_time: float | None = None
    verdict: str = ""  # "failed", "invalid" or "wrong"; empty if no check failed.
    reason: str = ""


@dataclass
class Row:
    model: str
    nodes: int
    outcomes: dict[str, Outcome] = field(default_factory=dict)


Metric = Callable[[Outcome], float | None]


def markdown(title: str, header: list[str], lines: Iterable[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *lines))


def mean(ratios: list[float], rows: int) -> str:
    partial = f" ({len(ratios)} of {rows})" if len(ratios) < rows else ""
    return f"{geometric_mean(ratios):.2f}x{partial}" if ratios else ""


def comparison(title: str, rows: list[Row], metric: Metric, style: str, base: str | None, peers: list[str]) -> str:
    """A table of each figure with its ratio to the tool `base`; without a base, the figures are ratios themselves."""
    tools = list(rows[0].outcomes)
    ratios: dict[str, list[float]] = {tool: [] for tool in tools + ["best correct peer"] * (len(peers) > 1)}
    lines = []
    for row in rows:
        correct = [row.outcomes[peer] for peer in peers if not row.outcomes[peer].verdict]
        best = min(correct, key=lambda outcome: metric(outcome) or float("inf"), default=Outcome())
        unit = metric(row.outcomes[base]) if base else 1
        cells = [row.model]
        for tool, column in ratios.items():
            outcome = row.outcomes.get(tool, best)
            words = [] if (value := metric(outcome)) is None else [style.format(value)]
            if value and unit and not outcome.verdict:
                column.append(value / unit)
                words += [f"({value / unit:.2f}x)"] * (base not in (None, tool))
            cells.append(" ".join(words + [f"**{outcome.verdict}**"] * bool(outcome.verdict)))
        lines.append(cells)
    means = ["geometric mean", *(mean(column, len(rows)) for column in ratios.values())]
    return markdown(title, ["Model", *ratios], [*lines, means])


def tables(rows: list[Row], peers: list[str]) -> Iterator[str]:
    """Ratios are to the first tool. Failed, invalid and wrong results are left out of the ratios."""
    base = next(iter(rows[0].outcomes))
    outcomes = [outcome for row in rows for outcome in row.outcomes.values()]
    yield comparison("Wall time", rows, lambda o: o.cost.seconds if o.cost else None, "{:.3f} s", base, peers)
    yield comparison("Peak memory", rows, lambda o: o.cost.megabytes if o.cost else None, "{:.0f} MB", base, peers)
    if any(outcome.nodes for outcome in outcomes):
        counted = [Row(f"{row.model} ({row.nodes})", row.nodes, without_cp(row)) for row in rows]
        title = "Nodes, without Constants and with subgraphs; the original's follow its name"
        yield comparison(title, counted, lambda o: o.nodes, "{}", next(iter(counted[0].outcomes)), peers)
    if any(outcome.run_time for outcome in outcomes):
        timed = [Row(row.model, row.nodes, without_cp(row)) for row in rows]
        yield comparison("Run time, against the original's", timed, lambda o: o.run_time, "{:.2f}x", None, [])
    faults = [f"- {row.model}, {tool}: {o.reason}\n" for row in rows for tool, o in row.outcomes.items() if o.verdict]
    if faults:
        yield "### Faults\n\n" + "".join(faults)


def without_cp(row: Row) -> dict[str, Outcome]:
    return {tool: outcome for tool, outcome in row.outcomes.items() if tool != "cp"}
