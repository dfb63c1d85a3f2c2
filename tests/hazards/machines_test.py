"""Other machines: odd CPUs, and aarch64 with 16 and 64 KiB pages, under emulation."""

import unittest

from support import paths, run
from support.cases import CaseTest

KIB = 1 << 10
CROSS_BUILD = paths.BUILD / "aarch64"
CROSS_LIBRARIES = "/usr/aarch64-linux-gnu"


class Cpus(CaseTest):
    def test_high_numbers_and_changing_affinity(self):
        self.all_pass(paths.built("hazards", "hazards_machines"))


class PageSizes(CaseTest):
    @classmethod
    def setUpClass(cls):
        compiler = paths.tool("aarch64-linux-gnu-gcc")
        run(["cmake", "-S", paths.SOURCE, "-B", CROSS_BUILD, "-GNinja", "-DCMAKE_SYSTEM_NAME=Linux",
             "-DCMAKE_SYSTEM_PROCESSOR=aarch64", f"-DCMAKE_C_COMPILER={compiler}",
             "-DTALLY_TESTS=OFF", "-DTALLY_WERROR=ON"], preload=None)
        run(["cmake", "--build", CROSS_BUILD, "--target", "tallymalloc"], preload=None, timeout=500)
        for name in ("family", "extended", "model"):
            run([compiler, "-O2", "-fno-builtin", "-D_GNU_SOURCE", "-pthread", "-o",
                 CROSS_BUILD / name, "-I.", f"tests/contract/{name}.c", "tests/support/cases.c"],
                preload=None, cwd=paths.SOURCE)

    def check(self, page_size):
        # A CPU without SVE: qemu checks those loads against 4 KiB pages whatever -p says.
        emulator = [paths.tool("qemu-aarch64"), "-cpu", "cortex-a72", "-p", page_size,
                    "-L", CROSS_LIBRARIES, "-E", f"LD_PRELOAD={CROSS_BUILD / paths.LIBRARY.name}"]
        for name, *case in (["family", "page_size_is", page_size],
                            ["family", "valloc_and_pvalloc_use_pages"],
                            ["family", "malloc_trim_gives_memory_back"],
                            ["extended", "nallocx_foretells_the_usable_size"],
                            ["model", "run", 1, 4, 5000, 0]):
            self.passes(*emulator, CROSS_BUILD / name, *case, preload=None,
                        options="dirty_decay_ms:20")

    def test_16_kib(self):
        self.check(16 * KIB)

    def test_64_kib(self):
        self.check(64 * KIB)


if __name__ == "__main__":
    unittest.main()
