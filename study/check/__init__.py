"""The checker: is this the derivative of that function, and if not, why not?

A check flows one way: call → claims → findings → verdict → words. It knows nothing of the study.
"""
