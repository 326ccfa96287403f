"""The attention GAN of "Adaptive Sensing Data Augmentation for Drones Using Attention-Based GAN"."""
