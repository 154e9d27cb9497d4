# PASS: the usual scipy.optimize cache of the last point
import numpy as np

from study import assert_gradient


class Problem:
    x = None

    def update(self, x):
        if self.x is None or not np.array_equal(x, self.x):
            self.x, self.e = x.copy(), np.exp(x)

    def f(self, x):
        self.update(x)
        return self.e.sum()

    def g(self, x):
        self.update(x)
        return self.e


p, x = Problem(), np.array([0.5, -1, 2])
for call in (lambda: assert_gradient(p.g, x, loss=p.f), lambda: p.f(x)):
    try:
        print(call())
    except Exception as e:
        print(repr(e))
