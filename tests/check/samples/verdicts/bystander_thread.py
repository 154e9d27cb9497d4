# PASS: and a thread that never calls gradstudy should see ordinary tensors meanwhile
import collections
import threading
import time

import torch

from study import assert_autodiff

seen, stop = collections.Counter(), threading.Event()


def logger():
    while not stop.is_set():
        try:
            t = torch.tensor([1.5])
            seen[type(t.item()).__name__, str(t.numpy().dtype)] += 1
        except Exception as e:
            seen[repr(e)[:90]] += 1
        time.sleep(0.001)


thread = threading.Thread(target=logger)
thread.start()
try:
    print(
        assert_autodiff(
            torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()), torch.randn(8, 8)
        ).proved
    )
finally:
    stop.set()
    thread.join()
    print(seen)
