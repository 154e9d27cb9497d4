"""The one error that is the user's to mend, and so is shown without a traceback."""


class BadInput(ValueError):
    """Says where the trouble is, what was expected, what came and what to try."""
