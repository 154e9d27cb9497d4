"""From what a user hands over to one explicit call. All guessing by names ends here."""
