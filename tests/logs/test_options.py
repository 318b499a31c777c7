from typing import Annotated

import typer
from typer.testing import CliRunner

import bellfit
from bellfit.cli.log_options import LogReader, with_log_options


def test_a_command_gets_the_logs_options_beside_its_own(tmp_path):
    (tmp_path / "log.csv").write_text("id,a,b,c,d,e,action,profit\n1,1,2,3,4,5,go,7\n")
    seen = []

    @with_log_options
    def command(read: LogReader, gamma: Annotated[float, typer.Option()]) -> None:
        """Show the log."""
        seen.extend([read.path, gamma, read([bellfit.TargetAction("d")])])

    app = typer.Typer()
    app.command()(command)
    options = ["--episode", "id", "--reward", "profit", "--ignore", "a,b", "--ignore", "c", "--ends", "terminated"]
    assert CliRunner().invoke(app, [str(tmp_path / "log.csv"), "--gamma", "0.5", *options]).exit_code == 0
    path, gamma, log = seen
    assert (path.name, gamma, log.state_columns, log.reward.tolist()) == ("log.csv", 0.5, ["e"], [7])
    assert "Show the log." in CliRunner().invoke(app, ["--help"]).output
