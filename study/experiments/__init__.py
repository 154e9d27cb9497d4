"""One file for each question that the study asks, each returning plain rows."""
