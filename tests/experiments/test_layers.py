"""The trials of layers and of their advice. What the libraries do today is measured, and never
fixed: each difference here is planted."""

from dataclasses import replace

from study.check.ports import known
from study.check.ports.known import Convention, Known
from study.experiments.layers import programs
from study.experiments.layers.catalogue import LAYERS, ROWS, Layer
from study.experiments.layers.initial import NEW_LAYERS
from study.experiments.layers.survey import NO_FLAX, survey
from study.results.float32 import Condition
from study.results.layers import LayerMatch

LINEAR = next(layer for layer in LAYERS if layer.name == "linear")
DOUBLING = Layer("doubling", "jnp.multiply(2, x)", "torch.mul(x, 2)", ROWS)


def compared(layer):
    (found,) = survey([layer], []).compared
    return found


def test_a_difference_is_measured_and_only_the_line_that_ends_it_is_confirmed():
    conventions = (
        Convention("triples", jax="jnp.multiply(3, x)"),
        Convention("doubles", torch="torch.mul(x, 2.001)"),
    )
    found = compared(
        replace(DOUBLING, torch="torch.mul(x, 3)", difference=Known("", "Why.", *conventions))
    )
    assert (found.match, found.cause) == (LayerMatch.DIFFERENT, "Why.")
    assert 0.3 < found.gap < 0.6
    assert [(line.framework, line.confirmed) for line in found.lines] == [
        ("JAX", True),
        ("PyTorch", False),
    ]


def test_no_advice_is_given_where_the_two_agree():
    advice = Known("", "Why.", Convention("", jax="x"), Convention("", torch="x"))
    found = compared(replace(LINEAR, difference=advice))
    assert (found.match, found.cause, found.lines) == (LayerMatch.SAME, "", [])
    assert found.digits >= 12


def test_weights_that_are_carried_over_wrongly_show():
    untransposed = replace(LINEAR, weights=LINEAR.weights.replace(".T", ""))
    assert compared(untransposed).match is LayerMatch.DIFFERENT


def test_gradients_are_compared_too():
    stopped = Layer("stopped", "x * jax.lax.stop_gradient(x)", "torch.square(x)", ROWS)
    assert (compared(stopped).match, compared(stopped).gap) == (LayerMatch.DIFFERENT, None)
    assert compared(replace(stopped, with_slopes=False)).match is LayerMatch.SAME


def test_another_shape_is_told_from_other_numbers():
    found = compared(Layer("cut", "jnp.sin(x[1:])", "torch.sin(x)", ROWS))
    assert (found.match, found.output_shapes) == (LayerMatch.OTHER_SHAPE, [(5, 4), (6, 4)])


def test_initial_weights_of_the_right_spread_and_the_wrong_shape_are_not_confirmed():
    embedding = NEW_LAYERS[-1]
    even = f"{embedding.torch}\ntorch.nn.init.uniform_(layer.weight, -bound, bound)"
    even = f"bound = (3 / features) ** 0.5\n{even}"
    (found,) = survey([], [replace(embedding, torch_as_flax=even)]).initial_scales
    assert [line.confirmed for line in found.lines] == [True, False]


def test_what_cannot_be_tried_is_left_out_and_named(monkeypatch):
    monkeypatch.setattr(programs, "has_flax", lambda: False)
    absent = Layer("absent", "jax.no(x)", "x", ROWS)
    found = survey([LINEAR, DOUBLING, absent], NEW_LAYERS[:1])
    assert (found.flax, [each.name for each in found.compared]) == (None, ["doubling"])
    assert list(found.left_out) == ["linear", "absent", NEW_LAYERS[0].name]
    assert found.left_out["linear"] == NO_FLAX


def test_the_study_tries_every_layer_and_confirms_all_its_advice(study):
    found = study.results["layers"]
    assert found["left_out"] == {}
    tried = found["compared"] + found["initial_scales"]
    assert len(tried) == len(LAYERS) + len(NEW_LAYERS)
    assert [line for each in tried for line in each["lines"] if not line["confirmed"]] == []
    lines = [line for each in found["compared"] for line in [*each["lines"], each["float32_line"]]]
    for line in filter(None, lines):  # where a line misses, it is never the one to lose digits
        assert [t["condition"] for t in line["trials"]] == list(Condition)[:4]
        assert not [t for t in line["trials"] if t["gap"] and line["framework"] in t["at_fault"]]
    assert [
        each for each in found["compared"] if each["match"] != "same" and not each["cause"]
    ] == []


def misses(trials):
    return {trial.condition: trial.at_fault for trial in trials if not trial.agree}


def test_a_variance_that_cancels_shows_at_an_offset_and_its_side_is_named():
    cancelling = "(x**2).mean(-1) - x.mean(-1) ** 2"
    sound = "((x - x.mean(-1)[..., None]) ** 2).mean(-1)"
    for pair, blamed in ((cancelling, sound), "JAX"), ((sound, cancelling), "PyTorch"):
        found = compared(Layer("variance", *pair, ROWS))
        assert (found.match, misses(found.trials)) == (
            LayerMatch.SAME,
            {Condition.OFFSET: [blamed]},
        )
    assert misses(compared(Layer("variance", sound, sound, ROWS)).trials) == {}


def test_a_nan_under_a_mask_shows():
    lengths = Layer("lengths", "(x**2).sum(-1) ** 0.5", "torch.linalg.norm(x, dim=-1)", ROWS)
    assert misses(compared(lengths).trials) == {Condition.MASK: ["JAX"]}


def test_a_line_that_fits_only_its_example_is_not_confirmed():
    conventions = (
        Convention("", jax="x - x.mean(1, keepdims=True)"),
        Convention("", torch="torch.mul(x, 2)"),
    )
    centring = replace(
        DOUBLING, torch="x - x.mean(-1, True)", difference=Known("", "", *conventions)
    )
    line, _ = compared(centring).lines
    assert (line.confirmed, [*misses(line.trials)]) == (False, [Condition.SHAPE])


def test_a_line_that_breaks_the_backward_pass_is_not_confirmed():
    layer = next(each for each in LAYERS if each.difference is known.RUNNING_VARIANCE)
    sound = layer.difference.of_jax
    in_place = replace(sound, torch=sound.torch.replace(".data", ""))
    lines = [
        compared(replace(layer, difference=Known("", "", Convention(""), convention))).lines
        for convention in (sound, in_place)
    ]
    assert [line.confirmed for (line,) in lines] == [True, False]
