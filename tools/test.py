"""Test a model from a config: python tools/test.py CONFIG [CHECKPOINT]"""

from optibox_mm.cli import run_tool

if __name__ == "__main__":
    run_tool("test")
