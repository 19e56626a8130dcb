"""What names and categories say about a zone in every format: a Python frame, a marked range, a step.

Each function takes a table with the columns of labels, and tells which of its rows are of that sort.
"""

import sys

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Mask, extracted, to_numpy

STEP_FRAMES = "ProfilerStep"
# Among the waits, the calls of a GPU's interface.
SYNCHRONISING = "Synchronize|(?:Queue|cl)Finish|WaitForEvents|Events?Wait|signal_wait"
LOCK_CONTENTION = r"^(?:Lock contention on |monitor contention with |Contending for pthread mutex)"
# One such call launches many kernels.
GRAPH_LAUNCH = r"(?i)graph_?launch"
# As PyTorch, JAX and VizTracer name a frame.
_FRAME_NAMES = r"^[^ ]+\.py\(\d+\): |^<built-in |^nn\.Module: |^\$\S+ \S|\.py:\d+\)$"
_FRAME_CATEGORIES = r"^(?:python_function|FEE|fee)$"
_RANGE_CATEGORIES = r"(?i)(?:^|,)(?:user_annotation|nvtx|(?:rocm_)?(?:roctx|marker)\w*)(?:,|$)"
# PyTorch's `emit_nvtx` makes a range of each operator.
_EMITTED_OPERATOR = r", (?:stashed seq|seq|op_id) = -?\d"
# In the arguments, or in the name that `emit_nvtx` gives.
_SHAPE = r'(?:"Input [Dd]ims":|, sizes =) ?(?P<value>\[[\[\]\d, -]*\])'
_CALL_CATEGORIES = r"^(?:[a-z0-9]+_(?:runtime|driver)|Runtime)$"
# A Python file's top package, whether the profiler cut its path or not.
_PACKAGE = r"(?:^|/lib/python3[.\dt]+/)(?P<package>\w+)(?:/[\w/.-]+)?\.py$"
_INSTALLED = r"[/\\](?:site|dist)-packages[/\\]|\\Python3\d+\\Lib\\|^/usr/(?:include|lib)/|TracyCUDA\.hpp$"
# Code without a file, and what Inductor writes under a hash, wherever its cache lies.
_GENERATED = r"^<(?:string|frozen|eval_with_key)|(?:^|/)(?:torchinductor_|inductor_cache/|c[a-z2-7]{51}\.py$)"
# PyTorch cuts `site-packages/` off a path, so that only its name tells a library from the user's own package.
_LIBRARIES = """
    accelerate aiter apex bitsandbytes composer cuda cupy cutlass datasets deepspeed diffusers einops equinox fairscale
    flash_attn flashinfer flax functorch haiku jax jaxlib keras liger_kernel lightning lightning_fabric
    lightning_utilities megatron numba numpy optax pandas peft PIL pytorch_lightning ray scipy sgl_kernel sglang
    tensorflow tensorrt_llm timm torch torch_xla torchao torchaudio torchmetrics torchrec torchvision tqdm
    transformer_engine transformers triton trl typing_extensions vllm wandb xformers
"""


def matching(labels: pa.Table, column: str, pattern: str) -> Mask:
    return to_numpy(pc.match_substring_regex(labels[column], pattern))


def python_frames(labels: pa.Table) -> Mask:
    return matching(labels, "category", _FRAME_CATEGORIES) | matching(labels, "name", _FRAME_NAMES)


def steps(labels: pa.Table) -> Mask:
    """The zones that mark a frame."""
    return matching(labels, "name", rf"^{STEP_FRAMES}#\d{{1,18}}$")


def operators(labels: pa.Table) -> Mask:
    """PyTorch's."""
    return matching(labels, "category", r"^(?:cpu_op|Operator)$") | matching(labels, "name", _EMITTED_OPERATOR)


def operator_shapes(args: pa.Array, names: pa.Array) -> pa.Array:
    """The sizes of each one's inputs, as compact JSON."""
    return pc.replace_substring(extracted(_SHAPE, args, names), " ", "")


def marked_ranges(labels: pa.Table) -> Mask:
    """What a program marks with `record_function`, NVTX or ROCTx."""
    marked = matching(labels, "category", _RANGE_CATEGORIES) | matching(labels, "api_kind", "^MARKER_CORE")
    return marked & ~operators(labels)


def api_calls(labels: pa.Table) -> Mask:
    called = to_numpy(labels["api_kind"].is_valid()) | matching(labels, "category", _CALL_CATEGORIES)
    return called & ~marked_ranges(labels)


def driving(labels: pa.Table) -> Mask:
    """What shows that a thread runs the program and is no background thread: steps, marked ranges and launches."""
    return (
        steps(labels) | marked_ranges(labels) | (api_calls(labels) & matching(labels, "name", "Launch|Enqueue|Append"))
    )


def in_standard_library(labels: pa.Table) -> Mask:
    """Python's own frames, such as the `wait` of `threading.py`."""
    return to_numpy(pc.is_in(_packages(labels), pa.array(list(sys.stdlib_module_names), TEXT)))


def says_little(labels: pa.Table) -> Mask:
    """API calls and Python's own frames, for which the caller's name tells more."""
    # Profilers put what has no source in angle brackets: <built-in function sleep>, <UNKNOWN>.
    return matching(labels, "name", "^<") | api_calls(labels) | in_standard_library(labels)


def in_library(labels: pa.Table) -> Mask:
    """The zones whose file is not the user's own."""
    known = to_numpy(pc.is_in(_packages(labels), pa.array(_LIBRARIES.split(), TEXT)))
    return known | in_standard_library(labels) | matching(labels, "file", f"{_INSTALLED}|{_GENERATED}")


def _packages(labels: pa.Table) -> pa.ChunkedArray:
    return pc.struct_field(pc.extract_regex(labels["file"], _PACKAGE), 0)
