"""The ground station: log readers, models, training and the demo."""
