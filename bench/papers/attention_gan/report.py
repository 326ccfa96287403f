"""The attention GAN paper's experiments on ecomapper and matrice, with each network's own output.

Models train on train/ and are scored on test/. They are kept in --out, so a second run only scores;
delete that folder after changing a network. The tables and figures are written there as report.md.
"""

import torch

from common import parser, publish
from papers.attention_gan import realism, tables, voltage
from papers.attention_gan.fleet import Fleet

BOTH = ("ecomapper", "matrice")
EXPERIMENTS = {
    "tables": (tables.stride_2, BOTH),
    "texture": (realism.texture, ("matrice", "amovfly")),  # ecomapper has no inertial channels
    "strides": (tables.longer_strides, BOTH),
    "standings": (tables.standings, BOTH),
    "ablation": (tables.ablation, BOTH),
    "discriminators": (realism.discriminators, BOTH),
    "histograms": (realism.histograms_and_traces, BOTH),
    "outlier": (voltage.outlier, BOTH),
    "use-case": (voltage.use_case, BOTH),
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    arguments.add_argument("--effort", type=float, default=1, help="multiplies every model's time or steps")
    args = arguments.parse_args()
    torch.set_num_threads(1)
    fleets, report = {}, []
    for title in args.only:
        experiment, names = EXPERIMENTS[title]
        for name in names:
            fleet = fleets[name] = fleets.get(name) or Fleet(args, name)
            heading, text = f"## {title}: {name}", "\n\n".join(experiment(fleet))
            report.append(f"{heading}\n\n{text}\n")
            print(heading)
            if title == "standings":
                publish(args, f"standings-{name}", text)
            else:
                print(f"\n{text}\n", flush=True)
    (fleet.folder.parent / "report.md").write_text("\n".join(report), encoding="utf-8")


if __name__ == "__main__":
    main()
