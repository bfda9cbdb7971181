"""Zero-shot detectors from transformers, behind one call."""
