"""Draw docs/images/speed.svg from the rows that `python -m benchmarks --save FILE` kept."""

import json
import sys
from html import escape
from pathlib import Path

LEFT, BAR, STEP = 330, 330, 30


def draw(rows: list[dict]) -> str:
    """The first row is our speed, and the others are ratios to it."""
    ours, *others = rows
    speeds = {"corpusops build": ours["value"]} | {
        row["measure"].removeprefix("against "): ours["value"] / row["value"]
        for row in others
        if row["target"]
    }
    width, height = LEFT + BAR + 60, STEP * (len(speeds) + 1) + 14
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-weight="bold">Million tokens a second, two cores</text>',
    ]
    for place, (name, speed) in enumerate(sorted(speeds.items(), key=lambda pair: -pair[1]), 1):
        top, length = place * STEP + 6, round(BAR * speed / max(speeds.values()))
        colour = "#1f6feb" if name.startswith("corpusops") else "#8c959f"
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length}" height="21" fill="{colour}"/>',
            f'<text x="{LEFT + length + 6}" y="{top + 15}">{speed:.1f}</text>',
        ]
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    saved = json.loads(Path(sys.argv[1]).read_text())
    print(draw(saved["peers"]))
