"""Training the model that ships in the package. See docs/default-model.md."""
