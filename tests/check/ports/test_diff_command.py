"""`gradstudy diff`. Its files are NumPy's where they can be, as those start at once."""

import json

import pytest

from study.check.ports import known
from tests.conftest import ROOT

OPENING = "import numpy as np\n"
EXAMPLE = "example = {'x': np.arange(4.0) / 7, 'a': 0.3}\n"


@pytest.fixture
def diff(cli, tmp_path):
    def run(files, *words):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(OPENING + text)
        result = cli("diff", *words, "--json")
        (answer,) = json.loads(result.stdout)
        assert answer["status"] == result.exit_code
        return answer

    return run


def test_the_port_in_the_docs_has_its_two_slips_as_the_manual_shows(diff):
    answer = diff({}, ROOT / "docs/original.py", ROOT / "docs/port.py")
    assert (answer["status"], answer["verdict"], answer["complete"]) == (1, "FAIL", True)
    assert [each["known"] for each in answer["differences"]] == [known.LAYER_NORM.name, "GELU"]
    assert "jax.nn.gelu(h)" in answer["differences"][1]["second"]["code"]
    assert answer["text"] in (ROOT / "docs/ports.md").read_text()


def test_a_crash_that_leaves_no_stack_is_not_laid_at_one_files_door(diff):
    files = {"a.py": EXAMPLE + "f = lambda x, a: x\n", "b.py": "import os\nos._exit(3)\n"}
    answer = diff(files, "a.py", "b.py")
    assert answer["status"] == 2 and "a.py or b.py" in answer["text"]


def test_helpers_are_passed_over_and_arguments_go_by_name(diff):
    files = {
        "a.py": EXAMPLE + "def inner(x): return np.sin(x)\ndef f(x, a): return inner(x) - a\n",
        "b.py": "def g(a, x): return -a + np.sin(x)\n",
    }
    assert diff(files, "a.py", "b.py")["verdict"] == "PASS"


def test_a_port_that_imports_its_original_gets_the_same_random_weights(diff):
    files = {
        "a.py": "import b\ndef f(x, a): return x * b.w\n",
        "b.py": EXAMPLE + "w = np.random.normal(size=4)\ndef f(x, a): return w * x\n",
    }
    assert diff(files, "a.py", "b.py")["verdict"] == "PASS"


def test_each_folder_keeps_its_own_modules(diff):
    model = EXAMPLE + "import layers\ndef f(x, a): return layers.act(x)\n"
    files = {
        **{"old/model.py": model, "old/layers.py": "def act(x): return np.sin(x)\n"},
        **{"new/model.py": model, "new/layers.py": "def act(x): return np.tanh(x)\n"},
    }
    (found,) = diff(files, "old/model.py", "new/model.py")["differences"]
    assert found["first"]["file"].endswith("old/layers.py") and found["second"]["line"] == 2


TWO = "def f(x, a): return x\ndef g(x, a): return x * 1\n"


@pytest.mark.parametrize(
    ("text", "words", "said"),
    [
        (TWO, ["a.py:f", "a.py:g"], "example ="),
        (EXAMPLE + TWO, ["a.py", "a.py"], "a.py:NAME"),
        (EXAMPLE + TWO, ["a.py:f", "a.py:f"], "the same `f`"),
        (EXAMPLE + TWO, ["a.py:f", "a.py:h"], "no function or module `h`"),
        (EXAMPLE + TWO, ["a.py:f", "b.py"], "no file b.py"),
        ("1 / 0\n", ["a.py", "a.py"], "line 2: ZeroDivisionError"),
        (
            EXAMPLE + TWO + "def h(x, a):\n while 1: pass\n",
            ["a.py:f", "a.py:h", "--timeout", 1],
            "line 6",
        ),
    ],
)
def test_bad_input_gets_one_message(diff, text, words, said):
    answer = diff({"a.py": text}, *words)
    assert (answer["status"], answer["verdict"]) == (2, None) and said in answer["text"]


def test_rtol_accepts_a_gap(diff):
    files = {
        "a.py": EXAMPLE + "def f(x, a): return x\n",
        "b.py": "def f(x, a): return x * 1.0001\n",
    }
    verdicts = [diff(files, "a.py", "b.py", "--rtol", rtol)["verdict"] for rtol in (1e-5, 1e-3)]
    assert verdicts == ["FAIL", "PASS"]
