"""Draws the README's picture from the first table of docs/performance.md."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[2] / "docs"
PANELS = {
    "Cold start, s": "Cold start, s",
    "Decode, batch 1, ms": "Decode step at batch 1, ms",
    "Batch 128, ms": "Decode step at batch 128, ms",
}


def first_table(page: Path) -> list[dict[str, str]]:
    block = next(part for part in page.read_text().split("\n\n") if part.startswith("|"))
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in block.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def main() -> None:
    rows = first_table(DOCS / "performance.md")
    models = list(dict.fromkeys(row["Model"] for row in rows))
    figure = Figure(figsize=(9, 2.3), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharey=True)
    for axes, (column, title) in zip(panels, PANELS.items(), strict=True):
        for run, colour, shift in (("stock", "0.7", -0.2), ("with Kiln", "#d9541e", 0.2)):
            ours = [row for row in rows if row["vLLM"] == run]
            places = [models.index(row["Model"]) + shift for row in ours]
            values = [float(row[column]) for row in ours]
            axes.bar_label(axes.barh(places, values, 0.38, color=colour, label=run), padding=3)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_xticks([])
        axes.margins(x=0.2)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].set_yticks(range(len(models)), models)
    panels[0].invert_yaxis()
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(DOCS / "engine.png", dpi=110)


if __name__ == "__main__":
    main()
