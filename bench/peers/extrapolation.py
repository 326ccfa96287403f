"""Live, the straight line through each channel's last two samples."""

import numpy as np


def extrapolate(time_s, signals):
    rows = np.arange(len(signals))[:, None]
    last = np.maximum.accumulate(np.where(np.isnan(signals), 0, rows))
    before = np.take_along_axis(last, np.maximum(last - 1, 0), 0)
    newest, older = (np.take_along_axis(signals, each, 0) for each in (last, before))
    slope = np.nan_to_num((newest - older) / np.maximum(time_s[last] - time_s[before], 1e-9))
    return newest + slope * (time_s[:, None] - time_s[last])
