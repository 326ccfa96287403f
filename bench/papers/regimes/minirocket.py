"""MiniRocket from aeon, for ucr.py, which runs this in an environment that has aeon.

For each .npz named, it writes beside it the classes that it tells, by each choice of training series.
"""

import json
import sys
import time
from pathlib import Path

import aeon
import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier

for path in map(Path, sys.argv[1:]):
    data = np.load(path)
    train, test = (np.ascontiguousarray(data[split].transpose(0, 2, 1)) for split in ("train", "test"))
    told, seconds = [], []
    for chosen in (slice(None), *data["few"]):
        started_s = time.process_time()
        model = MiniRocketClassifier(random_state=0).fit(train[chosen], data["classes"][chosen])
        told.append(model.predict(test).tolist())
        seconds.append(time.process_time() - started_s)
    path.with_suffix(".json").write_text(
        json.dumps({"aeon": aeon.__version__, "told": told, "cpu_s": seconds[0]})
    )
