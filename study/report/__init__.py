"""Results → one Markdown document → the page and the terminal. Nothing is measured here."""
