"""All that needs PyTorch. Nothing imports these modules until it is given one of its objects."""
