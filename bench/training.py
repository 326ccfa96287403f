"""How fast training goes, on the CPU and on any GPUs: what a short run reaches, a step's cost, and memory."""

import os
import sys
import tempfile
import time
from pathlib import Path

import torch

import training_memory
import training_steps
from common import FLEETS, TELEFILL, against, markdown, parser, publish, run
from filling.scoring import judge, open_fleet, overall, write_table
from telefill import Model, fill

CPU_S, GPU_S, LONG_S = 15, 30, 600
TEAM_FLEET, TEAM_S = "matrice", 18
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
]


def trained(fleet, path, seconds, device, processes=1):
    """The model, and the wall time of the whole command."""
    start, environment = TELEFILL, None
    if processes > 1:
        start = [*TORCHRUN, "--local-addr=127.0.0.1", f"--nproc-per-node={processes}", "-m", "telefill"]
        environment = os.environ | {
            "GLOO_SOCKET_IFNAME": "lo",
            "NCCL_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
        }
    options = ["--config", fleet.folder / "fleet.toml", "--minutes", seconds / 60, "--device", device]
    started_s = time.monotonic()
    run(*start, "train", fleet.folder / "train", "-o", path, *options, env=environment)
    return Model(path), time.monotonic() - started_s


def score(fleet, model):
    """The referee's, with look-ahead. With no model, it is PCHIP's."""
    with tempfile.TemporaryDirectory() as scratch:
        for pattern, name, _, gappy in fleet.cases("test"):
            columns = {channel: gappy[channel].to_numpy() for channel in fleet.channels}
            filled = fill(gappy["time"], columns, model=model, config=fleet.folder / "fleet.toml").columns
            write_table(
                gappy.assign(**{each: filled[each] for each in columns}), Path(scratch, pattern, name)
            )
        return overall(judge(fleet, Path(scratch), "dense"))


def steps(model):
    return int(model.manifest.training["steps"])


def short_runs(args):
    columns = []
    for fleet, work in (open_fleet(args, name) for name in args.fleets):
        model, seconds = trained(fleet, work / "short.tfm", CPU_S, "cpu")
        column = {
            f"`--minutes {CPU_S / 60}` on the CPU: seconds": against(seconds, CPU_S, 1),
            "Its steps": steps(model),
            "Its score (the target is PCHIP's)": against(score(fleet, model), round(score(fleet, None), 3)),
        }
        cells = ["not run: there was no GPU"] * 2
        if torch.cuda.is_available():
            # The accuracy benchmark leaves a model of ten minutes here.
            long = work / "model.tfm"
            rival = Model(long) if long.exists() else trained(fleet, work / "long.tfm", LONG_S, "cpu")[0]
            model, seconds = trained(fleet, work / "gpu.tfm", GPU_S, "cuda")
            cells = [against(seconds, GPU_S, 1), against(score(fleet, model), round(score(fleet, rival), 3))]
        labels = f"`--minutes {GPU_S / 60}` on a GPU: seconds", "Its score (the target is ten CPU minutes')"
        columns.append(column | dict(zip(labels, cells, strict=True)))
    return markdown(["", *args.fleets], [[label, *(each[label] for each in columns)] for label in columns[0]])


def teams(args):
    fleet, work = open_fleet(args, TEAM_FLEET)
    sizes = {
        f"One process ({training_steps.devices()['cpu']})": ("cpu", 1),
        "Two processes (CPU, a thread each)": ("cpu", 2),
    }
    if (gpus := torch.cuda.device_count()) > 1:
        sizes |= {"One GPU": ("cuda", 1), f"{gpus} GPUs": ("cuda", gpus)}
    rows = []
    for label, (device, processes) in sizes.items():
        model, seconds = trained(fleet, work / "team.tfm", TEAM_S, device, processes)
        rows.append(
            [label, f"{seconds:.1f}", steps(model), steps(model) * processes, f"{score(fleet, model):.3f}"]
        )
    if gpus < 2:
        rows.append(["Several GPUs", "not run", "", "", ""])
    return markdown([f"`--minutes {TEAM_S / 60}`", "Seconds", "Steps", "Batches", "Score"], rows)


TABLES = {"short": short_runs, "steps": training_steps.table, "team": teams, "memory": training_memory.table}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES, help="(default: all)")
    arguments.add_argument("--fleets", nargs="+", choices=FLEETS, default=FLEETS, help="(default: all)")
    arguments.add_argument(
        "--holdout", action="store_true", help="score on a quarter of train/, not on test/"
    )
    arguments.add_argument(
        "--logs",
        nargs="+",
        type=lambda text: tuple(map(int, text.split("x"))),
        default=[(1, 10), (100, 10), (100, 50)],
        metavar="HOURSxHZ",
        help="whose memory is measured (default: 1x10 100x10 100x50)",
    )
    args = arguments.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.tables:
        publish(args, f"training-{name}", TABLES[name](args))


if __name__ == "__main__":
    main()
