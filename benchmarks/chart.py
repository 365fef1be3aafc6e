"""The README's chart, drawn from two tables of docs/benchmarks.md."""

import re

LEFT, TOP, ROW, WIDTH = 110, 44, 26, 520
SERIES = [
    ("speedups", "Speedup", "optimize: a model alone", "#8fb4d9"),
    ("libraries", "Library", "compile: a model and its kernel library", "#1f5fa6"),
]


def column_of(page: str, table: str, heading: str) -> dict[str, float]:
    """The speedups under a heading, by model."""
    text = page.partition(f"<!-- {table} -->")[2].partition("<!-- end -->")[0]
    text = text.partition("| Geometric mean")[0]
    rows = [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| ")]
    cells = [dict(zip(rows[0], row, strict=False)) for row in rows[1:]]
    return {
        row["Model"]: float(row[heading].removesuffix("x"))
        for row in cells
        if re.fullmatch(r"[\d.]+x", row.get(heading, ""))
    }


def label(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{text}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="10" fill="{colour}"/>'


def draw(page: str) -> str:
    columns = [column_of(page, table, heading) for table, heading, _, _ in SERIES]
    models = sorted(sorted(columns[0].keys() & columns[1].keys()), key=lambda m: -columns[1][m])
    scale = WIDTH / max((column[model] for column in columns for model in models), default=1)
    bottom = TOP + ROW * len(models)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for i, (column, (_, _, legend, colour)) in enumerate(zip(columns, SERIES, strict=True)):
        parts += [bar(LEFT + 280 * i, 14, 10, colour), label(LEFT + 280 * i + 16, 23, legend)]
        for row, model in enumerate(models):
            y, width = TOP + ROW * row + 11 * i, scale * column[model]
            parts += [bar(LEFT, y, width, colour)]
            parts += [label(LEFT + width + 5, y + 9, f"{column[model]:.1f}x")]
    parts += [label(LEFT - 8, TOP + ROW * row + 15, m, "end") for row, m in enumerate(models)]
    parts += [f'<path d="M{LEFT + scale:.0f} {TOP - 4}V{bottom}" stroke="#444"/>']
    parts += [label(LEFT + scale, bottom + 14, "the original on ONNX Runtime", "middle")]
    size = f'viewBox="0 0 {LEFT + WIDTH + 50} {bottom + 24}" width="{LEFT + WIDTH + 50}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    )
    return "\n".join([head, *parts, "</svg>\n"])
