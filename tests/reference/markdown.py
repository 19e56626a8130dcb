"""The pieces of Markdown that the page is made of. Each is one block."""

import textwrap


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def table(headings, rows):
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (headings, *rows))
    heading, *body = (f"| {line} |" for line in lines)
    return "\n".join([heading, "|---" * len(headings) + "|", *body])


def paragraph(text):
    return textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False)
