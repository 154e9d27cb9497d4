"""Whether two programs are the same mathematics, and the lines where they part.

compare.py has the flow: record/ runs each program, decide/ gives the outcome, locate/ finds the
lines, advise/ says what to write there, and wording.py puts it all into words.
"""
