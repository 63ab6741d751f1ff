"""Tables as HTML."""

import html
from collections.abc import Iterator, Sequence

from ordstat.report.columns import (
    WIDEST,
    Stack,
    column_widths,
    display_length,
    overhang_of,
    split_figure,
)

_RULE = "border-top: 1px solid"


def render(title: str, stacks: list[Stack], notes: Sequence[str]) -> str:
    """Render a title, its tables and its notes."""
    # The classes keep a notebook from typesetting "$5-$10" as mathematics.
    style = "max-width: 56em; margin-bottom: 1.5em; overflow-x: auto; overflow-wrap: anywhere"
    parts = [f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">']
    parts += [f"<p><strong>{html.escape(title)}</strong></p>"] if title else []
    for stack in stacks:
        parts += _html_table(stack)
    parts += [f'<p style="font-size: 90%; margin: 0.3em 0">{html.escape(n)}</p>' for n in notes]
    return "\n".join([*parts, "</div>"])


def _html_table(stack: Stack) -> Iterator[str]:
    header, overhang = stack[0].header, overhang_of(stack)
    padding = f"padding: 0.15em {0.6 * (1 + overhang):g}em 0.15em 0.6em"
    left = f"{padding}; text-align: left; vertical-align: top; font-weight: normal"
    right = f"{padding}; text-align: right; vertical-align: bottom; white-space: nowrap"

    longest_name, *widths = column_widths(stack, WIDEST)

    def across(text: str, weight: str) -> str:
        style = f"{left}; font-weight: {weight}"
        return f'<th colspan="{1 + len(widths)}" style="{style}">{html.escape(text)}</th>'

    def row(tag: str, name: str, *cells: str) -> str:
        parts = [f'<th style="{left}; white-space: nowrap; width: 1%">{html.escape(name)}</th>']
        if display_length(name) > longest_name:
            parts = [f"{across(name, 'normal')}</tr><tr><td></td>"]
        for body, tail in (split_figure(cell, overhang) for cell in cells):
            tail = tail and f'<span style="display: inline-block; width: 0">{tail}</span>'
            style = right if header else left
            parts.append(f'<{tag} style="{style}">{html.escape(body)}{tail}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>"

    style = "width: 100%; table-layout: auto; border-collapse: collapse; margin-bottom: 1em"
    yield f'<table class="simpletable" style="{style}; {_RULE}; border-bottom: 1px solid">'
    if header:
        yield f"<thead>{row('th', *header)}</thead>"
    for table in stack:
        yield f'<tbody style="{_RULE}">'
        if table.title:
            yield f"<tr>{across(table.title, 'bold')}</tr>"
        yield from (row("td", *line) for line in table.rows)
        yield "</tbody>"
    yield "</table>"
