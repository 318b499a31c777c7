import pytest


def test_the_command_gives_the_exact_adversary_and_a_page(cli, tmp_path):
    table = tmp_path / "<arms>.csv"
    table.write_text("Mean;Weight\n0;9\n1;1\n")
    found = cli("bandit", table, "--pulls", 10, "--runs", 5, "--json", "--out", tmp_path / "out").json
    assert found["adversary"]["low"] == found["adversary"]["high"] == pytest.approx(10 - 9 * (1 - 0.9**10))
    typed = cli("bandit", "0:0.9,1:0.1", "--pulls", 10, "--runs", 5, "--json").json
    assert [each["total"] for each in found["learners"]] == [each["total"] for each in typed["learners"]]
    assert "&lt;arms&gt;" in (tmp_path / "out" / "report.html").read_text()


def test_a_finite_set_meets_the_permutation_adversary(cli):
    printed = cli("bandit", "0,0,0,1", "--finite", "--pulls", 10, "--runs", 5, "--learners", "MOSS")
    assert "earns 8.50." in printed.out and "moss" in printed.out and "greedy" not in printed.out


@pytest.mark.parametrize(
    "arguments",
    [
        ["missing.csv"],
        ["0.2,1.5"],
        ["0.2:1,0.5"],
        ["beta:1"],
        ["beta:1,-1"],
        ["uniform", "--finite"],
        ["uniform", "--learners", "best"],
        ["uniform", "--pulls", 0],
        ["uniform", "--pulls", 10**12],
        ["uniform", "--runs", 1],
    ],
)
def test_bad_input_exits_with_two(cli, arguments):
    printed = cli("bandit", *arguments)
    assert (printed.status, printed.out) == (2, "")
    assert printed.err.startswith("bellfit: ")
