"""Loads a folder of PyTorch traces into HolisticTraceAnalysis, and prints the first rank's number of kernels."""

import os
import sys

from hta.trace_analysis import TraceAnalysis

trace = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True).t
print((trace.get_trace(0)["cat"] == trace.symbol_table.get_sym_id_map()["kernel"]).sum(), flush=True)
os._exit(0)
