"""Bars of seconds, as an SVG."""

from html import escape

LEFT, LONGEST, ROW = 90, 480, 20


def chart(results):
    slowest = max(time for seconds in results.values() for time in seconds.values())
    parts, y = [], 4
    for case, seconds in results.items():
        y += ROW
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{escape(case)}</text>')
        for name, time in seconds.items():
            y += ROW
            width, colour = round(LONGEST * time / slowest), "#1769c2" if name == "ours" else "#a9b1ba"
            parts.append(f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{escape(name)}</text>')
            parts.append(f'<rect x="{LEFT}" y="{y - 12}" width="{width}" height="15" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + width + 6}" y="{y}">{time:.2f} s</text>')
        y += ROW // 2
    size = f'width="{LEFT + LONGEST + 70}" height="{y + 4}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
