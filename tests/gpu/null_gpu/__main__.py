"""Runs a command on the null GPU, which `device.h` describes: `python tests/gpu/null_gpu COMMAND...`."""

import hashlib
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
BUILDS = SOURCES.parents[2] / "build" / "null_gpu"
TORCH, TRITON = (Path(find_spec(package).origin).parent for package in ("torch", "triton"))
NVIDIA_FUNCTION = re.compile(r"\b(?:__cuda|cuda|cu[A-Z]|cublas|cudnn)\w*")
# The real libraries answer these without a GPU.
LEFT_REAL = re.compile(r"cuFile|cudnnGet(Version|CudartVersion|Property)|cublasLtGetVersion")


def called_functions():
    """Lists every function of NVIDIA's that torch or Triton can call."""
    libraries = [TORCH / "lib" / f"lib{name}.so" for name in ("torch_cuda", "c10_cuda", "torch_python", "caffe2_nvrtc")]
    imported = subprocess.check_output(["nm", "--dynamic", "--undefined-only", *libraries], text=True)
    by_torch = [name for name in re.findall(r" [Uw] (\w+)", imported) if NVIDIA_FUNCTION.fullmatch(name)]
    by_triton = re.findall(r"\bcu[A-Z]\w*", (TRITON / "backends" / "nvidia" / "driver.c").read_text())
    return sorted(name for name in {"cuInit", *by_torch, *by_triton} if not LEFT_REAL.match(name))


def build():
    """Returns the folder of the library. Each torch, and each version of the sources, has its own."""
    sources = sorted(SOURCES.glob("*.cpp"))
    content = b"".join(path.read_bytes() for path in (*sources, SOURCES / "device.h", TORCH / "version.py"))
    folder = BUILDS / hashlib.sha256(content).hexdigest()[:12]
    if not (folder / "libcuda.so.1").exists():
        folder.mkdir(parents=True, exist_ok=True)
        # Whatever the sources leave out does nothing and reports success.
        idle = (f'extern "C" __attribute__((weak)) int {name}() {{ return 0; }}\n' for name in called_functions())
        (folder / "idle.cpp").write_text("".join(idle))
        headers = [TORCH.parent / "nvidia" / "cu13" / "include", TRITON / "backends" / "nvidia" / "include"]
        options = ["-std=c++17", "-O1", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", *(f"-I{h}" for h in headers)]
        subprocess.run(["g++", *options, *sources, folder / "idle.cpp", "-o", folder / "libcuda.so.1"], check=True)
        (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    return folder


def main():
    folder = build()
    defaults = {
        # Kernels that were compiled for no real card stay out of the user's own caches.
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "TRITON_HOME": str(folder),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    preloaded = {
        "LD_PRELOAD": str(folder / "libcuda.so.1"),
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])),
        "TRITON_LIBCUDA_PATH": str(folder),
        "NULL_GPU": "1",
    }
    os.execvpe(sys.argv[1], sys.argv[1:], defaults | dict(os.environ) | preloaded)


main()
