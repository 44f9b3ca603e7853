"""Latency against load as an SVG, with both axes logarithmic."""

from math import log

_WIDTH, _HEIGHT = 720, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 600, 50, 340
_COLOURS = {"intentd": "#1f63b5", "relay": "#b85c00"}
_DASHES = {"p99": "none", "p50": "5 4"}
_TICKS_MS = [digit * 10**power for power in range(-1, 6) for digit in (1, 2, 5)]
_LABEL_GAP = 15


def latency_chart(latency):
    rates = [int(rate) for rate in latency["intentd"]]
    series = {
        (system, which): [latency[system][str(rate)][f"{which}_ms"] for rate in rates]
        for system in _COLOURS
        for which in _DASHES
    }
    low = max(tick for tick in _TICKS_MS if tick <= min(map(min, series.values())))
    high = min(tick for tick in _TICKS_MS if tick > max(map(max, series.values())))
    xs = [_along(rate, rates[0], rates[-1], _LEFT + 20, _RIGHT) for rate in rates]
    middle = (_LEFT + _RIGHT) / 2

    parts = [
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>',
        _text(_LEFT, 26, "From an intent's scheduled send to its rejection", "start", 'font-weight="bold"'),
        _text(middle, _BOTTOM + 44, "intents a second", "middle"),
        *(_text(x, _BOTTOM + 20, f"{rate:,}", "middle") for x, rate in zip(xs, rates, strict=True)),
    ]
    for tick in (tick for tick in _TICKS_MS if low <= tick <= high):
        y = _along(tick, low, high, _BOTTOM, _TOP)
        parts.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 8, y + 4, f"{tick:g} ms", "end"))
    label_y = 0
    for (system, which), values in sorted(series.items(), key=lambda item: -item[1][-1]):
        colour = _COLOURS[system]
        points = [(x, _along(ms, low, high, _BOTTOM, _TOP)) for x, ms in zip(xs, values, strict=True)]
        path = "L".join(f"{x} {y}" for x, y in points)
        style = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{_DASHES[which]}"'
        parts.append(f'<path d="M{path}" {style}/>')
        parts += [f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in points]
        label_y = max(points[-1][1] + 4, label_y + _LABEL_GAP)
        parts.append(_text(_RIGHT + 10, label_y, f"{system} {which}", "start", f'fill="{colour}"'))
    size = f'width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *parts, "</svg>\n"])


def _along(value, low, high, start, end):
    return round(start + (end - start) * log(value / low) / log(high / low), 1)


def _text(x, y, words, anchor, style=""):
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" {style}>{words}</text>'
