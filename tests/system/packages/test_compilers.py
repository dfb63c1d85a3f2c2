"""The newest gcc and clang build without a warning, and what they build works. They build the tests
and the benchmarks too, as `tests/run` does with the system's compiler."""

import sysconfig
import unittest

from system.packages.releases import BUILD_SECONDS, ReleaseTest
from support import paths, run

COMPILERS = paths.CACHE / "compilers/bin"
MULTIARCH = sysconfig.get_config_var("MULTIARCH")
# This machine's headers and libraries, as a compiler of its own would find them.
NATIVE = f"--sysroot=/ -B/usr/lib/{MULTIARCH} -idirafter /usr/include/{MULTIARCH}"
LINKING = f"-Wl,-rpath-link,/usr/lib/{MULTIARCH}"


class AnyCompiler:
    name = command = None

    @classmethod
    def setUpClass(cls):
        paths.from_conda(COMPILERS)
        cls.build = paths.BUILD / "tests/packages" / cls.name
        cls.library = cls.build / paths.LIBRARY.name
        run(["cmake", "-S", paths.SOURCE, "-B", cls.build, "-GNinja", "-DTALLY_WERROR=ON",
             "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_C_FLAGS_RELEASE=-O2 -DNDEBUG",
             "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG", "-DTALLY_TESTS=ON",
             f"-DCMAKE_C_COMPILER={COMPILERS / cls.command}", f"-DCMAKE_C_FLAGS={NATIVE}",
             f"-DCMAKE_CXX_COMPILER={COMPILERS}/x86_64-conda-linux-gnu-g++",
             f"-DCMAKE_CXX_FLAGS={NATIVE}", f"-DCMAKE_EXE_LINKER_FLAGS={LINKING}"], preload=None)
        run(["ninja", "-C", cls.build, "-j2", "-k0"], preload=None, timeout=BUILD_SECONDS)

    def test_contract(self):
        for name in ("contract_family", "contract_extended", "contract_operators"):
            self.all_pass(paths.built(name), preload=self.library)
        self.passes(paths.built("contract_model"), "run", 1, 4, 5000, 3,
                    preload=self.library, options="dirty_decay_ms:20")

    def test_stacks_are_whole(self):
        run([paths.built("report_holder")], preload=self.library,
            stdin=f"dump {self.folder}/heap\n")
        site = self.owners([self.build / "tally"], self.folder / "heap")["hold_large"]
        self.assertIn("main", site["stack"])


class Gcc(AnyCompiler, ReleaseTest):
    name, command = "gcc", "x86_64-conda-linux-gnu-gcc"


class Clang(AnyCompiler, ReleaseTest):
    name = command = "clang"


if __name__ == "__main__":
    unittest.main()
