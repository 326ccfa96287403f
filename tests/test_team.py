"""`torchrun` spreads training over two processes on the CPU, which talk over loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import write_csv
from telefill import Model, Table

HERE = Path(__file__).parent


def torchrun(*arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", *map(str, arguments)]
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


@pytest.fixture
def narrow_logs(flights, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for number, table in enumerate(flights):
        columns = {name: table.columns[name] for name in ("alt", "vz")}
        write_csv(folder / f"{number}.csv", Table(table.time_s, columns))
    return folder


def test_an_interrupted_team_resumes_and_only_its_first_process_reports(narrow_logs, tmp_path):
    output = tmp_path / "model.tfm"
    train = ("-m", "telefill", "train", narrow_logs, "-o", output, "--device", "cpu")
    with torchrun(*train, "--minutes", 5) as run:
        seen = ""
        while "estimate" not in seen:
            letter = run.stdout.read(1)
            assert letter, seen
            seen += letter
        run.send_signal(signal.SIGINT)
        assert run.communicate()[0].count("run the same command again") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["logs", "model.tfm.checkpoint"]

    with torchrun(*train, "--minutes", 0.05) as run:
        printed = run.communicate()[0]
    assert run.returncode == 0, printed
    assert [printed.count(each) for each in ("in 2 processes", "resuming from", "Wrote")] == [1, 1, 1]
    assert Model(output).manifest.training["processes"] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["logs", "model.tfm"]


def test_a_team_learns_as_one(narrow_logs, tmp_path):
    """The checks are in team_member.py, which every process runs."""
    with torchrun(HERE / "team_member.py", narrow_logs, tmp_path) as run:
        printed = run.communicate()[0]
    assert run.returncode == 0, printed
    assert Model(tmp_path / "0" / "tuned.tfm").manifest.architecture == "dcgan"
    assert not list((tmp_path / "1").iterdir())
