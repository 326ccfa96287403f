"""TimeGAN from fg-data-synthetic 2.1.0, run in an environment of its own: GIVEN.npy MADE.npy STEPS COUNT."""

import builtins
import sys
import time
import warnings

import numpy as np
import tensorflow as tf

builtins.warn = warnings.warn  # this release calls it on import, without importing it

from data_synthetic.synthesizers import ModelParameters  # noqa: E402
from data_synthetic.synthesizers.timeseries.timegan.model import TimeGAN  # noqa: E402

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
tf.keras.utils.set_random_seed(0)
given, made, steps, count = np.load(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4])

started_s = time.process_time()
model = TimeGAN(ModelParameters(batch_size=64, lr=2e-3, noise_dim=32, layers_dim=128, latent_dim=24, gamma=1))
# Its `fit` would cut windows across the recordings' ends, so it is handed whole ones.
model.seq_len, model.n_seq = given.shape[1:]
model.train(given, steps)
seconds = time.process_time() - started_s
np.save(made, model.generator(next(model.get_batch_noise(count))).numpy())
print(seconds)
