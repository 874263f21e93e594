"""The headline comparisons as an SVG: one small bar chart for each, from zero."""

from html import escape

from harness.benchmark.comparisons import HEAVY, LATENCY, MEMORY, REPLAYED, WRITING, WRITING_ALONE
from harness.benchmark.contenders import OURS
from harness.benchmark.report import Measurement, rounded
from harness.benchmark.typical import SETTLED

HEADLINES = (HEAVY, REPLAYED, SETTLED, WRITING, WRITING_ALONE, MEMORY, LATENCY)

_WIDTH, _MARGIN, _LABELS, _LONGEST_BAR, _ROW = 640, 16, 140, 400, 20


def draw(results: list[Measurement]) -> str:
    shapes, y = [], _MARGIN
    for result in (one for one in results if one.figure in HEADLINES):
        figure, medians = result.figure, result.medians
        better = "more" if figure.more_is_better else "less"
        title = f"{figure.title}, {figure.unit} ({better} is better)"
        shapes.append(_text(_MARGIN, y, title, ' font-weight="bold"'))
        for name, value in medians.items():
            y += _ROW
            x, length = _MARGIN + _LABELS, _LONGEST_BAR * value / (max(medians.values()) or 1)
            colour = "#0969da" if name == OURS else "#afb8c1"
            shapes += [
                _text(_MARGIN, y, name),
                f'<rect x="{x}" y="{y + 2}" width="{length:.0f}" height="15" fill="{colour}"/>',
                _text(round(x + length + 6), y, rounded(value)),
            ]
        y += _ROW + 12
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">'
    )
    background = '<rect width="100%" height="100%" fill="#fff"/>'  # Legible on a dark page too.
    return "\n".join([head, background, *shapes, "</svg>\n"])


def _text(x: int, top: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{top + 14}"{attributes}>{escape(text)}</text>'
