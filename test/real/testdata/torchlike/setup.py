"""Builds the CMake project in the folder build, and installs it as the package torch."""
import pathlib
import shutil
import subprocess
import sysconfig

subprocess.run("cmake -S . -B build && cmake --build build", shell=True, check=True)
torch = pathlib.Path(sysconfig.get_path("purelib"), "torch")
(torch / "lib").mkdir(parents=True, exist_ok=True)
shutil.copy("build/libtorch_cuda.so", torch / "lib")
(torch / "version.py").write_text("__version__ = '2.3.1'\ncuda = '11.8'\n")
(torch / "__init__.py").write_text("import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/lib/libtorch_cuda.so')\n")
