"""Draws the README's picture from the first two tables of docs/performance.md."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[2] / "docs"
RUNS = (("stock", "0.7", -0.2), ("with Kiln", "#d9541e", 0.2))

Table = list[dict[str, str]]


def read_table(block: str) -> Table:
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in block.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def draw(axes: Axes, table: Table, column: str, title: str) -> None:
    models = list(dict.fromkeys(row["Model"] for row in table if row["Model"]))
    for run, colour, shift in RUNS:
        rows = [row for row in table if row["vLLM"] == run]
        places = [models.index(row["Model"]) + shift for row in rows]
        values = [float(row[column].split()[0]) for row in rows]
        axes.bar_label(axes.barh(places, values, 0.38, color=colour, label=run), padding=3)
    axes.set_title(title, loc="left", fontsize=10)
    axes.set_yticks(range(len(models)), [model.removesuffix("-FP8") for model in models])
    middle = (len(models) - 1) / 2
    axes.set(xticks=[], ylim=(middle + 1, middle - 1))
    axes.margins(x=0.3)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main() -> None:
    blocks = (DOCS / "performance.md").read_text().split("\n\n")
    starts, steps, *_ = (read_table(block) for block in blocks if block.startswith("|"))
    figure = Figure(figsize=(9, 2.5), layout="constrained")
    start, decode, prefill = figure.subplots(1, 3)
    draw(start, starts, "Cold, s", "Cold start, s\nH200")
    draw(decode, steps, "Decode, batch 1", "Decode step at batch 1, ms\nH100")
    draw(prefill, steps, "Prefill", "Prefill of 8,192 tokens, ms\nH100")
    prefill.set_yticks([])
    figure.legend(
        *start.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.savefig(DOCS / "engine.png", dpi=110)


if __name__ == "__main__":
    main()
