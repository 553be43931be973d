"""Builds the extension: every file under csrc/kernels is compiled once per instruction set."""

import os
import shlex
import shutil
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = sorted(Path("csrc").rglob("*.c"))
KERNELS = [path for path in SOURCES if "kernels" in path.parts]
INCLUDE_DIRS = ["csrc", "csrc/include"]
X86_ISAS = ["avx2", "avx512"]


def read_flags() -> dict[str, list[str]]:
    lines = Path("csrc/flags.txt").read_text(encoding="utf-8").splitlines()
    pairs = (line.split(":") for line in lines if not line.startswith("#"))
    return {name: flags.split() for name, flags in pairs}


class BuildKernels(build_ext):
    def compiler_flags(self) -> dict[str, list[str]]:
        """The flags for each instruction set that this compiler can build."""
        flags = read_flags()
        prefix = ""
        if self.compiler.compiler_type == "msvc":
            if not self.compiler.initialized:
                self.compiler.initialize()
            clang = shutil.which("clang-cl")
            if clang is None:
                self.warn("clang-cl is not on PATH: building the slower, scalar kernels")
                return {"baseline": ["/std:c11", "/fp:precise"]}
            self.compiler.cc, prefix = clang, "/clang:"
        target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
        is_x86 = ("x86_64" in target or "amd64" in target) and "arm64" not in target
        common = [prefix + flag for flag in flags["common"]]
        extra = shlex.split(os.environ.get("HMMC_CFLAGS", ""))
        if not is_x86:
            return {"baseline": common + extra}
        common.append("-DHMMC_X86_KERNELS")
        return {"baseline": common + extra} | {
            isa: common + [prefix + flag for flag in flags[isa]] + extra for isa in X86_ISAS
        }

    def build_extension(self, ext: Extension) -> None:
        flags = self.compiler_flags()

        def compile_unit(source: Path, isa: str) -> str:
            [compiled] = self.compiler.compile(
                [str(source)],
                output_dir=os.path.join(self.build_temp, isa),
                macros=[(f"HMMC_TARGET_{isa}", None)],
                include_dirs=INCLUDE_DIRS,
                extra_postargs=flags[isa],
            )
            return compiled

        units = [(path, "baseline") for path in SOURCES if path not in KERNELS]
        units += [(path, isa) for path in KERNELS for isa in flags]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            ext.extra_objects = list(pool.map(compile_unit, *zip(*units, strict=True)))
        super().build_extension(ext)


setup(
    ext_modules=cythonize(
        Extension(
            "hmmc._native.core",
            ["src/hmmc/_native/core.pyx"],
            include_dirs=INCLUDE_DIRS,
            depends=[str(path) for path in Path("csrc").rglob("*.*")],
        ),
        build_dir="build/cython",
    ),
    cmdclass={"build_ext": BuildKernels},
)
