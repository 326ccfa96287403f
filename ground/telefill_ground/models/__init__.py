"""The architectures that `telefill train --arch` offers. Each module has `build`, which returns a Trainee."""

ARCHITECTURES = {"attention-gan": "telefill_ground.models.attention_gan.trainee"}
DEFAULT_ARCHITECTURE = "attention-gan"
