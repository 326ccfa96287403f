"""The filler, beside the attention GAN paper. report.py runs the experiments."""
