"""Single pictures as SVG. They hold no script, so that a ticket or a notebook can show them as images."""
