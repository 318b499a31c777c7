import io
import json
import re
import sys

import pytest
from matplotlib.image import imread

import bellfit

CORRIDOR = """
import gymnasium
import numpy

class Corridor(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        self.place = 4
        return self.place, {}

    def step(self, action):
        self.place -= action
        return self.place, -1.0 - self.place % 2, self.place == 0, False, {}

class Drawn(Corridor):
    metadata = {"render_modes": ["rgb_array"]}

    def render(self):
        return numpy.zeros((2, 5, 3), "uint8")

class Broken(Corridor):
    def step(self, action):
        return 1 / 0

def make():
    print("hello")
    return gymnasium.wrappers.TimeLimit(Corridor(), 9)

def features(place, step):
    return [place, place % 2]

def expert(place, step):
    return 1
"""
OWN = ("plan", "corridor:make", "--features", "corridor:features", "--deterministic")


@pytest.fixture(autouse=True)
def corridor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "corridor.py").write_text(CORRIDOR)
    yield
    sys.modules.pop("corridor", None)


def test_a_users_problem_gives_json_a_plan_and_a_report(cli, tmp_path):
    result = cli(*OWN, "--expert", "corridor:expert", "--out", "run", "--json").json
    assert (result["status"], result["horizon"], result["value"]["estimate"]) == ("matched", 9, -6)
    assert [point["expert_queries"] for point in result["curve"]] == [0, 1, 2]
    assert json.loads((tmp_path / "run/result.json").read_text()) == result
    assert "<img" in (tmp_path / "run/report.html").read_text()
    assert bellfit.load_plan("run/plan.bellfit", sys.modules["corridor"].features).theta == pytest.approx([-1.5, 0.5])


def test_a_person_is_not_asked_again_after_an_interruption(cli, monkeypatch, tmp_path):
    def session(typed, *more):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        return cli(*OWN, "--expert", "ask", "--out", "run", "--json", *more)

    first = session("left\n5\n1\nq\n")
    assert (first.status, first.out, first.err.count("is not an action")) == (2, "", 2)
    with (tmp_path / "run/answers.jsonl").open("a") as file:
        file.write('{"observation": "cut sho')
    second = session("go\n1\n1\n", "--actions", "wait, go on")
    assert (second.json["expert_queries"], second.json["check_queries"]) == (2, 2)
    assert second.json["new_answers"] == second.err.count("1: go on") == 3
    assert session("").json["new_answers"] == 0
    assert session("1\n" * 4, "--horizon", "7").json["new_answers"] == 4  # Another problem, other answers.
    assert session("").json["new_answers"] == 0


def test_a_person_sees_the_state_in_question_and_the_names_of_the_actions(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.StringIO("up\n"))
    shown = cli("plan", "CliffWalking-v1", *OWN[2:], "--horizon", 20, "--expert", "ask", "--out", "cliff").err
    asked = json.loads((tmp_path / "cliff/answers.jsonl").read_text().splitlines()[1])
    cells = re.findall(r"\b[oxCT]\b", shown)
    assert "0: Move up" in shown and asked["action"] == 0
    assert cells.index("x") == int(asked["observation"])
    cli("plan", "corridor:Drawn", *OWN[2:], "--horizon", 9, "--expert", "ask", "--out", "drawn")
    assert imread(tmp_path / "drawn/question.png").shape[:2] == (2, 5)


def test_an_edited_expert_is_asked_again(cli, tmp_path):
    def new_answers():
        return cli(*OWN, "--expert", "corridor:expert", "--out", "run", "--json").json["new_answers"]

    assert [new_answers(), new_answers()] == [4, 0]
    (tmp_path / "corridor.py").write_text(CORRIDOR + "# edited")
    assert new_answers() == 4


def test_tensorplan_and_an_example(cli):
    assert cli(*OWN, "--method", "tensorplan", "--json").json["value"]["estimate"] == pytest.approx(-6)
    assert "Expert queries: 12 for 12 features" in cli("plan", "two-actions").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("plan", "Taxi-v4"), "--features"),
        (OWN, "--expert"),
        ((*OWN, "--expert", "ask"), "--out"),
        ((*OWN, "--expert", "corridor:make"), "function(observation, step)"),
        ((*OWN, "--expert", "corridor:expert", "--epsilon", "nan"), "epsilon"),
        (("plan", "corridor:Corridor", *OWN[2:], "--expert", "corridor:expert"), "horizon"),
        (("plan", "corridor:Broken", *OWN[2:], "--expert", "corridor:expert", "--horizon", "3"), "ZeroDivisionError"),
        (("plan", "hashed", "--method", "tensorplan"), "out of reach"),
    ],
)
def test_bad_input_exits_with_2(cli, arguments, message):
    printed = cli(*arguments)
    assert printed.status == 2 and message in printed.err
