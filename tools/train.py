"""Train a model from a config: python tools/train.py CONFIG"""

from optibox_mm.cli import run_tool

if __name__ == "__main__":
    run_tool("train")
