"""What in a name is private, and which names are the same in everybody's trace."""

import re

from zonestore.model import conventions
from zonestore.query.part import MERGED_TRACK
from zonestore.query.serving import FRAME_SET, VLLM_STEP

_SUFFIX = r"\.(?:py[cwxi]?|ipynb|[ch](?:c|h|pp|xx)?|inl|cuh?|mm?|rs|go|java|kt|cs|[jt]sx?|mjs|lua|so|dll|exe|o|a|jar)"
_EDGE = r"""\s"'`()<>\[\]{},;=|"""
PATH = re.compile(
    # A URL, an address or a domain.
    r"""\b\w+://[^\s"'<>]*|\b\d{1,3}(?:\.\d{1,3}){3}\b|\b[\w-]+(?:\.[\w-]+)*\.(?:com|org|net|io|corp|local|internal)\b"""
    # Or four parts between slashes. Fewer are more likely a scope, as `encoder/layer/dot` is.
    rf"|(?<![^{_EDGE}])(?<![)\]>])(?:[^{_EDGE}/]+/){{3,}}[^{_EDGE}]*"
    # Or from a root, a home or a drive. A folder's name may have spaces.
    rf"|(?<![^{_EDGE}:@$])(?<![)\]>])(?:[A-Za-z]:[\\/]|\\\\|(?:~|\.\.?)?/(?=[\w.~]))(?:[^\n\"'<>|/\\]*[/\\])*[^{_EDGE}]*"
    # Or up to the suffix of a source file or, below a folder, of any file.
    rf"|(?<![^{_EDGE}])(?:[^{_EDGE}]*[/\\][^{_EDGE}/\\]*\.[A-Za-z]\w{{0,7}}|[^{_EDGE}]+{_SUFFIX})(?![\w/\\])"
)

# What follows is the same in everybody's trace.
CALL = r"_*(?:cu|cuda|cublas|cudnn|hip|roc|ze[st]?|cl|ur|pi|vk|gl|mtia|[nr]ccl)[A-Z]\w*|(?:hsa|P?MPI|rocblas)_\w+"
STEP = rf"{conventions.STEP_FRAMES}#\d+|{VLLM_STEP}|step\[[A-Z_]+(?: [a-z_]{{1,8}}=\d+)+\]"
OPERATOR = (
    r"(?:aten|c10d|prims?)::\w+|record_param_comms"
    r"|(?:autograd::engine::evaluate_function: )?(?:[A-Za-z]+Backward\d|torch::autograd::AccumulateGrad)"
)
LIBRARY_KERNEL = re.compile(
    r"(?:void )?(?:(?:at::native|at::cuda|at_cuda_detail|cub|thrust|rocprim|cublasLt|cudnn)::"
    r"(?:\w|::|\(anonymous namespace\))+|cutlass::(?:Kernel2?|device_kernel)\b"
    r"|(?:pytorch_)?flash::flash_[fb]wd\w*kernel"
    r"|(?:sm\d+_xmma_|(?:volta|turing|ampere)_\w+(?:gemm|cudnn)|nvjet_|Cijk_|cudnn_|__amd_rocclr_|MIOpen"
    r"|[nr]ccl(?:Dev)?Kernel)\w*)"
)
STANDARD = re.compile(
    r"Mem(?:cpy|set)(?: [A-Z]to[A-Z])?(?: \((?:Device|Pinned|Pageable|Unknown|Managed| -> )+\))?"
    r"|(?:Stream|Event|Context|Device) Sync|Stream Wait Event"
    r"|(?i:main(?: thread)?|(?:thread|stream|queue|track|gpu|cpu|device)[ #]*-?\d+ ?|\d{0,7})"
    r"|(?:nccl|gloo):_?(?:all_?reduce|all_?gather|all_to_all|reduce(?:_scatter)?|broadcast|barrier|send|recv)(?:_base)?"
    r"|cpu_op|python_function|(?:gpu_)?user_annotation|[kK]ernel|(?:gpu_)?[mM]em(?:cpy|set)|nvtx|overhead|Operator"
    r"|(?:cuda|hip|xpu|mtia)_(?:runtime|driver|sync)|Runtime"
    r"|CUDA|HIP|ROCm|SYCL|OpenCL|OpenGL|Vulkan|Metal|Direct3D ?1[12]"
    r"|(?:CUDA|HIP|HSA|RCCL|MARKER)_\w*API(?:_EXT)?|KERNEL_DISPATCH|MEMORY_(?:COPY|ALLOCATION)|UR|PI|L0|buffer|callback"
    rf"|Frames|{conventions.STEP_FRAMES}|{FRAME_SET}|{MERGED_TRACK}"
)
STATUS = re.compile(r"-?\d{1,6}|(?:UR|ZE|PI)_(?:RESULT|SUCCESS|ERROR)\w*|CL_SUCCESS|(?:cuda|hip)(?:Success|Error\w+)")
