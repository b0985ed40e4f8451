"""What an experiment found, and how that is printed and plotted."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import rich.box
import rich.table
from rich.console import Console


class Table(msgspec.Struct):
    """`values[measure][series]` has a figure for each of `steps`, or one figure if there are no steps."""

    name: str
    title: str
    parameter: str = ""
    steps: list[float] = []
    values: dict[str, dict[str, list[float]]] = {}

    def add(self, series: str, figures: dict[str, Any]) -> None:
        """Extend a series by a figure, or a list of them, for each measure."""
        for measure, figure in figures.items():
            found = figure if isinstance(figure, list) else [figure]
            self.values.setdefault(measure, {}).setdefault(series, []).extend(round(float(x), 5) for x in found)


class Results(msgspec.Struct):
    """The tables of one experiment, with what must be known to read them."""

    experiment: str
    sample: dict[str, int]
    notes: list[str] = []
    tables: list[Table] = []

    def table(self, name: str, title: str, parameter: str = "", steps: tuple[float, ...] = ()) -> Table:
        """Start another table."""
        self.tables.append(Table(name, title, parameter, list(steps)))
        return self.tables[-1]


def _grids(table: Table) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    """Lay a table out as titled grids, with the steps running down so that they fit a narrow terminal."""

    def rows(labels: list[str], columns: list[list[float]]) -> list[list[str]]:
        return [[label, *(f"{x:.4f}" for x in row)] for label, *row in zip(labels, *columns, strict=True)]

    steps, measures = [f"{step:g}" for step in table.steps], list(table.values)
    series = list(table.values[measures[0]])
    if steps and len(series) > 1:
        for measure, lines in table.values.items():
            yield f"{table.title}: {measure}", [table.parameter, *lines], rows(steps, list(lines.values()))
    else:
        columns = [[x for line in lines.values() for x in line] for lines in table.values.values()]
        yield table.title, [table.parameter, *measures], rows(steps or series, columns)


def show(results: Results, console: Console) -> None:
    """Print the notes and the tables."""
    counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in results.sample.items())
    console.print(f"{results.experiment}: {counts}", style="bold", highlight=False)
    for note in results.notes:
        console.print(f"- {note}", highlight=False, markup=False)
    for table in results.tables:
        for title, heads, rows in _grids(table):
            grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False)
            for place, head in enumerate(heads):
                grid.add_column(head, justify="right" if place else "left", overflow="fold")
            for row in rows:
                grid.add_row(*row)
            console.print(f"\n{title}", style="bold", highlight=False)
            console.print(grid)


def plot(results: Results, folder: Path) -> list[Path]:
    """Draw each table as a PNG file, with a panel for each measure."""
    from matplotlib.figure import Figure

    paths = []
    for table in results.tables:
        figure = Figure(figsize=(max(3.6 * len(table.values), 7), 3.8), layout="constrained")
        figure.suptitle(table.title)
        panels = figure.subplots(1, len(table.values), squeeze=False)[0]
        for panel, (measure, lines) in zip(panels, table.values.items(), strict=True):
            _draw(panel, table, measure, lines)
        handles, labels = panels[0].get_legend_handles_labels()
        if len(labels) > 1:
            figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
        paths.append(folder / f"{results.experiment}-{table.name}.png")
        figure.savefig(paths[-1], dpi=110)
    return paths


def _draw(panel: Any, table: Table, measure: str, lines: dict[str, list[float]]) -> None:
    panel.spines[["top", "right"]].set_visible(False)
    if not table.steps:
        panel.bar_label(panel.barh(list(lines), [line[0] for line in lines.values()]), fmt="%.4f", padding=3)
        panel.set(xlabel=measure)
        panel.invert_yaxis()
        panel.margins(x=0.12)
        return
    for place, (series, line) in enumerate(lines.items()):
        panel.plot(line, marker="os^vDP*X"[place % 8], label=series)
    panel.set_xticks(range(len(table.steps)), [f"{step:g}" for step in table.steps], fontsize=8)
    panel.set(xlabel=table.parameter, ylabel=measure)
    panel.grid(alpha=0.3)
