#!/usr/bin/env python3
"""Draws the ratios of ratios.py as an SVG bar chart, on standard output.

Usage: chart.py GROUP OURS.tsv PEER.tsv... > chart.svg
"""
import math
import sys
from xml.etree import ElementTree as tree

from ratios import compare

LABELS, PLOT, ROW, TOP = 270, 560, 17, 52
TICKS = [0.5, 1, 2, 4, 8, 16, 32, 64]


def across(ratio: float) -> float:
    """A logarithmic scale, so that twice as fast and half as fast look alike."""
    octaves = math.log2(min(max(ratio, TICKS[0]), TICKS[-1]) / TICKS[0])
    return round(LABELS + PLOT * octaves / (len(TICKS) - 1), 1)


def add(svg: tree.Element, tag: str, text: str | None = None, **attributes: object) -> None:
    named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    tree.SubElement(svg, tag, named).text = text


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    ratios = compare(sys.argv[1], sys.argv[2], sys.argv[3:])
    width, height = LABELS + PLOT + 60, TOP + ROW * len(ratios) + 10
    svg = tree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width} {height}"})
    svg.set("style", "font: 12px sans-serif")
    add(svg, "rect", width=width, height=height, fill="white")
    add(svg, "text", "The peer's time over Truewarp's.", x=LABELS, y=18)
    for tick in TICKS:
        x = across(tick)
        add(svg, "line", x1=x, x2=x, y1=TOP - 6, y2=height - 6, stroke="#555" if tick == 1 else "#ddd")
        add(svg, "text", f"{tick}x", x=x, y=TOP - 11, text_anchor="middle")
    for number, (target, ratio) in enumerate(ratios):
        y = TOP + ROW * number
        add(svg, "text", f"{target['op']}, {target['type']}", x=LABELS - 8, y=y + 11, text_anchor="end")
        if ratio is None:
            add(svg, "text", "not measured", x=across(1) + 6, y=y + 11)
            continue
        left, right = sorted([across(1), across(ratio)])
        colour = "#3b7ea1" if ratio >= 1 else "#c4502f"
        add(svg, "rect", x=left, y=y + 1, width=round(right - left, 1), height=ROW - 4, fill=colour)
        add(svg, "text", f"{ratio:.2f}", x=right + 6, y=y + 11)
    tree.indent(svg)
    print(tree.tostring(svg, encoding="unicode"))


if __name__ == "__main__":
    main()
