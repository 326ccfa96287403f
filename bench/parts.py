"""The parts of `python bench`, in the order in which they run. Most use the models of the first."""

from typing import NamedTuple


class Part(NamedTuple):
    module: str
    minutes: int
    about: str
    usual: bool = False  # it runs when no part is named
    takes: tuple[str, ...] = ()  # of the command's options, beside those of common.parser
    options: tuple[str, ...] = ()  # that its module is always given


PARTS = {
    "accuracy": Part(
        "filling.accuracy",
        25,
        "the scores beside every peer's; 45 more, once, to train the peers",
        True,
        ("jobs", "peers_python"),
    ),
    "floors": Part("filling.floors", 3, "each quantity's noise floor", True),
    "no-config": Part("filling.no_config", 12, "training with no config, beside fleet.toml", True, ("jobs",)),
    "default": Part("default", 5, "the shipped model, on fleets that it has not seen", True),
    "edge": Part("edge", 6, "`run`, beside a paho relay and SAITS", True, ("peers_python",)),
    "files": Part("files", 2, "`fill` and `thin`, beside pandas", True),
    "files-long": Part("files", 3, "`fill` on an hour of long and wide logs", True, options=("--hours", "1")),
    "training": Part("training", 4, "how fast training goes", True),
    "retraining": Part("filling.retraining", 5, "fine-tuning, beside training afresh"),
    "sampling": Part("sending.sampling", 5, "the sampler, beside deadband and swinging door"),
    "advice": Part("sending.advice", 10, "rate advice, beside the best fixed rates"),
    "faults": Part("running.faults", 8, "`run` through floods, a swap and broker outages"),
    "drift": Part("running.drift", 5, "the edge's watch on a model that no longer fits"),
    "mavlink": Part("running.mavlink", 2, "the autopilot bridge, beside pymavlink"),
    "reading": Part("logs.reading", 1, "each log reader, beside its library"),
    "evaluate": Part("logs.evaluate", 3, "the cost of `evaluate`, and its fingerprints"),
    "paper": Part("papers.attention_gan.report", 20, "the attention GAN paper's experiments"),
    "regimes": Part("papers.regimes.ucr", 30, "TCGAN on the UCR sets"),
    "regimes-flights": Part("papers.regimes.flights", 2, "regimes of the fleets"),
    "regimes-sines": Part("papers.regimes.sines", 2, "TCGAN's generator on sines"),
    "synth": Part("papers.synth.arem", 15, "IH-TCGAN on AReM"),
    "synth-flights": Part("papers.synth.flights", 10, "synthetic manoeuvres of matrice"),
    "balance": Part("papers.balance.errors", 10, "IRGAN, beside SMOGN, weights and oversampling"),
}
