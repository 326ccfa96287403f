"""Columns that hold several channels: "lat lon" in one cell, or the readings of several sensors in turn."""

import re
from dataclasses import replace

import polars as pl

from telefill.arrays import Bools
from telefill_ground.logs.cells import Cells, blanked, listed, shown
from telefill_ground.logs.names import words

_PLACE_NAME = re.compile(r"gps|gnss|coord|position|location|lat.*lo?n|lo?n.*lat", re.I)
_PLACE = r"^[(\[]?(?P<a>[+-]?[0-9]{1,3}(?:\.[0-9]+)?)(?:\s+|\s*[,;]\s*)(?P<b>[+-]?[0-9]{1,3}\.[0-9]+)[)\]]?$"
_TAGS = {"type", "mavpackettype", "topic", "sensor", "name", "channel", "parameter", "variable", "field"}
MOST_TAGS = 100
# A label that changes this often says who is speaking, not what state the vehicle is in.
LEAST_SHARE_OF_CHANGES = 0.25
LEAST_CHANGES = 3


def split_places(columns: list[Cells], notes: list[str]) -> list[Cells]:
    return [part for cells in columns for part in _split_place(cells, notes)]


def split_by_tags(columns: list[Cells], notes: list[str]) -> list[Cells]:
    """Gives each sensor its own column, where a tag in each row says whose reading it holds."""
    for tag in [cells for cells in columns if cells.is_text and cells.name.split(".")[-1].lower() in _TAGS]:
        tags = tag.series.drop_nulls()
        changes = (tags != tags.shift()).sum()
        taking_turns = changes >= max(LEAST_CHANGES, LEAST_SHARE_OF_CHANGES * len(tags))
        if not taking_turns or tags.n_unique() > min(MOST_TAGS, len(tags) / 2):
            continue
        labels = tags.unique(maintain_order=True).to_list()
        rows = {label: (tag.series == label).fill_null(False).to_numpy() for label in labels}
        stem = tag.name[: tag.name.rfind(".") + 1]
        columns = [part for cells in columns if cells is not tag for part in _by_tag(cells, stem, rows)]
        notes.append(f"gave each {shown(tag.name)} its own channels: {listed(labels, 4)}")
    return columns


def _split_place(cells: Cells, notes: list[str]) -> list[Cells]:
    if not (cells.is_text and _PLACE_NAME.search(cells.name)):
        return [cells]
    text = cells.series
    if not 2 * text.str.contains(_PLACE).sum() > text.count():
        return [cells]
    lat, lon = text.str.extract_groups(_PLACE).struct.unnest().cast(pl.Float64).get_columns()
    if re.search("lo?n.*lat", " ".join(words(cells.name))):
        lat, lon = lon, lat
    if 2 * (lat.abs() > 90).sum() > lat.count():
        return [cells]
    stem = "position" if re.search("lat.*lo?n|lo?n.*lat", cells.name, re.I) else cells.name
    notes.append(f"split {shown(cells.name)} into {stem}_lat and {stem}_lon")
    return [Cells(f"{stem}_{axis}", part, cells.lines, "deg") for axis, part in (("lat", lat), ("lon", lon))]


def _by_tag(cells: Cells, stem: str, rows: dict[str, Bools]) -> list[Cells]:
    if not cells.name.startswith(stem):
        return [cells]
    present = cells.present()
    users = [label for label, own in rows.items() if (own & present).any()]
    if len(users) < 2 and not (stem and users):
        return [cells]
    leaf = cells.name.removeprefix(stem)
    return [
        replace(
            cells,
            name=stem + label if leaf.lower() == "value" else f"{stem}{label}.{leaf}",
            content=blanked(cells.series, ~rows[label]),
        )
        for label in users
    ]
