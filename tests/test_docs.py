"""The manual's examples work."""

import re
from pathlib import Path

import pytest

from telefill import Config
from telefill.config import parse_config

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("example", blocks("python.md", "python"), ids=lambda _: "example")
def test_a_python_example_passes_its_own_assertions(example):
    assert "assert" in example
    exec(example, {})


@pytest.mark.parametrize("page", ["sampling.md", "advice.md"])
def test_an_example_config_is_valid(page):
    assert parse_config(blocks(page, "toml")[0]) != Config()


def test_the_example_config_shows_the_real_defaults():
    config = parse_config(blocks("config.md", "toml")[0])
    assert config == Config(rate_hz=5, channels=config.channels)
