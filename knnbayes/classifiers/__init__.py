"""The models. Each meets `protocol.Classifier`, and has a line in `settings.MODELS`."""
