# FAIL: the backward of new_act returns 0 (first line printed). PASS: new_silu's is right (second)
import torch

from study import assert_autodiff


def make(name, backward):
    def silu(x: torch.Tensor) -> torch.Tensor:
        return x * x.sigmoid()

    op = torch.library.custom_op(f"me::{name}", silu, mutates_args=())
    op.register_autograd(
        backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
    )
    return lambda x: x + op(x)


def right(ctx, g):
    (x,) = ctx.saved_tensors
    return g * x.sigmoid() * (1 + x * (1 - x.sigmoid()))


x = torch.tensor([0.5, -1, 2], dtype=torch.float64, requires_grad=True)
for f in make("new_act", lambda ctx, g: 0 * g), make("new_silu", right), make("my_silu", right):
    try:
        v = assert_autodiff(f, x)
        got = f"PASS proved={v.proved}"
    except AssertionError as e:
        got = str(e).splitlines()[0]
    print(got, "| gradcheck:", torch.autograd.gradcheck(f, (x,), raise_exception=False))
