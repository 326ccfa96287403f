"""The graph's inputs for drawn gaps, gathered on their device with shapes that no value decides.

It gives what `telefill.samples`, `plain` and `graph` give in service, and a test holds it to that.
Differences are taken in float64, as a latitude or a long flight's clock has no digits to spare.
"""

import torch
from torch import Tensor

from telefill.arrays import US_PER_S
from telefill.samples import AFTER, BEFORE, LAST, NEXT
from telefill_ground.training.examples import Puzzles
from telefill_ground.training.geometry import Geometry

LARGEST_INPUT = 1e12
_TINY = 1e-30


class Gatherer:
    """Its tables are [pieces x rows, channels]: some by a sample's number, and some by the piece's row."""

    def __init__(self, puzzles: Puzzles, geometry: Geometry, context_us: Tensor) -> None:
        self._geometry, self._context_us = geometry, context_us
        self._truth, self._hidden = puzzles.truth.flatten(0, 1), puzzles.hidden.flatten(0, 1)
        pieces, self._rows, channels = puzzles.truth.shape
        device = puzzles.truth.device
        self._places = torch.arange(-BEFORE, AFTER, device=device)[:, None, None]
        self._channel = torch.arange(channels, device=device)
        self._start_us = puzzles.time_us[:, 0]
        self._row_us = row_us = (puzzles.time_us - puzzles.time_us[:, :1]).double()  # [pieces, rows]

        so_far = (~puzzles.truth.isnan() & ~puzzles.hidden).cumsum(1)
        numbers = torch.arange(1, self._rows + 1, device=device).repeat(pieces, channels, 1)
        row = torch.searchsorted(so_far.mT.contiguous(), numbers).clamp_(max=self._rows - 1).mT.contiguous()
        received = puzzles.truth.gather(1, row).nan_to_num_()
        sample_us = row_us[..., None].expand_as(row).gather(1, row)
        unwrapped = geometry.unwrapped(received)
        self._so_far, self._received, self._sample_us, self._unwrapped = (
            each.flatten(0, 1) for each in (so_far, received, sample_us, unwrapped)
        )
        if len(context_us):
            # The straight line through the samples: where it is at each row, and how it goes on from there.
            before, after = (so_far - 1).clamp_(min=0), so_far.minimum(so_far[:, -1:] - 1).clamp_(min=0)
            start, start_us = unwrapped.gather(1, before), sample_us.gather(1, before)
            slope = (unwrapped.gather(1, after) - start) / (sample_us.gather(1, after) - start_us).clamp_(
                min=1
            )
            self._line = start.addcmul_(slope, row_us[..., None] - start_us).flatten(0, 1)
            self._slope = slope.float().flatten(0, 1)

    def gather(
        self, piece: Tensor, row: Tensor, horizon_us: Tensor
    ) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """The inputs but for the noise, the truth as local offsets, and the cells to be scored on it."""
        first, row_us = piece[:, None] * self._rows, self._row_us.index_select(0, piece)
        own, now_us = first[:, 0] + row, row_us.gather(1, row[:, None])
        horizon_us = (horizon_us - self._start_us[piece]).double()[:, None]
        latest = first + torch.searchsorted(row_us, horizon_us, right=True) - 1
        count = self._so_far.index_select(0, latest[:, 0])  # [rows, channels]
        heard, last = count > 0, (count - 1).clamp_(min=0)

        places = self._so_far.index_select(0, own) + self._places  # [NEIGHBOURS, rows, channels]
        clamped = places.clamp(min=0).minimum(last)
        present = (places == clamped) & heard
        first_cell = first * len(self._channel) + self._channel
        cells = clamped.mul_(len(self._channel)).add_(first_cell)
        offset_s = (_at(self._sample_us, cells) - now_us).float().mul_(heard / US_PER_S)
        unwrapped = _at(self._unwrapped, cells).mul_(heard.double())
        origin = unwrapped[LAST]
        local = (unwrapped - origin).float()

        truth = self._truth.index_select(0, own)
        known = ~truth.isnan() & present[LAST]
        truth = self._geometry.shortest(truth.where(known, origin), origin).float()
        newest = last * len(self._channel) + first_cell
        context = self._context(first, row_us, now_us, origin, newest, heard)
        self._geometry.to_local(origin, local.permute(1, 2, 0), context, truth[..., None])

        unbounded = {
            "local": local,
            "context": context,
            "anchor": _pchip(offset_s, local, present[LAST] & present[NEXT]).float(),
            "level": (_at(self._received, cells[LAST]) * heard).float(),
        }
        inputs = {name: each.clamp_(-LARGEST_INPUT, LARGEST_INPUT) for name, each in unbounded.items()}
        inputs |= {"present": present.float(), "offset_s": offset_s}
        return inputs, truth * known, (self._hidden.index_select(0, own) & known).float()

    def _context(
        self, first: Tensor, row_us: Tensor, now_us: Tensor, origin: Tensor, newest: Tensor, heard: Tensor
    ) -> Tensor:
        """[rows, channels, instants] differences from `origin`, level beyond the `newest` sample in sight."""
        if not len(self._context_us):
            return origin.new_empty((*origin.shape, 0), dtype=torch.float32)
        instants_us = (now_us + self._context_us).clamp_(min=0)  # [rows, instants]
        row = torch.searchsorted(row_us, instants_us, right=True) - 1
        since_us = (instants_us - row_us.gather(1, row)).float()
        line, slope = (
            table.index_select(0, (first + row).flatten()).unflatten(0, row.shape)
            for table in (self._line, self._slope)
        )
        lines = line.sub_(origin[:, None]).float().addcmul_(slope, since_us[..., None])
        newest_us = (_at(self._sample_us, newest) - now_us).masked_fill_(~heard, -torch.inf).float()
        beyond = torch.ge(self._context_us.float()[:, None], newest_us[:, None], out=slope)
        held = ((_at(self._unwrapped, newest) - origin) * heard).float()
        # On the CPU, `where` takes several times as long.
        context: Tensor = lines.lerp_(held[:, None], beyond).mT.contiguous()
        return context


def _at(table: Tensor, cells: Tensor) -> Tensor:
    return table.flatten().index_select(0, cells.flatten()).view_as(cells)


def _pchip(offset_s: Tensor, local: Tensor, bridged: Tensor) -> Tensor:
    """As `telefill.plain.estimates`, which explains it."""
    offset_s, local = offset_s[LAST - 1 : NEXT + 2].double(), local[LAST - 1 : NEXT + 2].double()
    widths = offset_s.diff(dim=0)
    slopes = local.diff(dim=0) / widths.clamp(min=_TINY)
    width, slope, outer_widths, outer = widths[1], slopes[1], widths[::2], slopes[::2]
    share = -offset_s[1] / width.clamp(min=_TINY) * bridged

    inner_weight, outer_weight = 2 * outer_widths + width, outer_widths + 2 * width
    mean = (inner_weight + outer_weight) * outer * slope / (outer_weight * slope + inner_weight * outer)
    tangents = mean.masked_fill_(outer * slope <= 0, 0)
    far_widths = outer_widths.flip(0)
    bend = (slope - outer.flip(0)) * width / (width + far_widths).clamp(min=_TINY) * far_widths.sign()
    at_end = (slope + bend).clamp((3 * slope).clamp(max=0), (3 * slope).clamp(min=0))
    start, end = tangents.where(outer_widths > 0, at_end) - slope
    pchip: Tensor = share * (local[2] + width * (1 - share) * (start * (1 - share) - end * share))
    return pchip
