"""The refiners as plain PyTorch. Boxes are float32 pixel xyxy."""
