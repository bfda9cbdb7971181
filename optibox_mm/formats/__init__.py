"""One file per format. Nothing here knows of models."""
