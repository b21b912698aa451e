"""Comparisons with peers, and timings of interfaces. Run `python -m benchmarks --help` to list them.

Each public module is one benchmark. It defines `run_benchmark(options)`, and `add_arguments(parser)` if it
has options of its own. The first line of its docstring is its entry in the list.
"""
