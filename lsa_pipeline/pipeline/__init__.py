"""The build pipeline. Start at `runner.py`; `compositions.py` has the order of the stages."""
