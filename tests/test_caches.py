"""No cache of compiled code can stop a run."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

SCRIPT = """
import lvmodels.arrays, lvmodels.compiling
import numpy as np
import pytensor.tensor as pt

@lvmodels.arrays.kernel
def double(x):
    return 2 * x

x = pt.dvector()
print(double(2), lvmodels.compiling.compile_graph([x], [x + 1])(np.ones(1))[0][0])
"""


def run(folder, **environment):
    unset = ("PYTENSOR_FLAGS", "PYTENSORRC", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    inherited = {name: value for name, value in os.environ.items() if name not in unset}
    environment = inherited | {"HOME": str(folder), "LOCALAPPDATA": str(folder)} | environment
    (folder / "script.py").write_text(SCRIPT)
    command = [sys.executable, str(folder / "script.py")]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["4", "2.0"], done.stderr


def test_truncated_cache_files_are_compiled_again_and_mended(tmp_path):
    run(tmp_path)
    for pattern in ("*.nbi", "*.nbc"):
        sizes = {path: path.stat().st_size // 2 for path in tmp_path.rglob(pattern)}
        assert {"__pycache__", "numba"} == {path.parent.name for path in sizes}
        for path, size in sizes.items():
            os.truncate(path, size)
        run(tmp_path)
        assert all(path.stat().st_size > size for path, size in sizes.items())


def test_a_kernel_is_compiled_again_when_one_that_it_calls_in_another_file_changes(tmp_path):
    template = "from lvmodels.arrays import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
    outer = template.format("from lvmodels_inner import inner", "outer", "inner()")
    (tmp_path / "lvmodels_outer.py").write_text(outer)
    command = [sys.executable, "-B", "-c", "import lvmodels_outer as m; print(m.outer())"]
    for value in ("1", "2"):
        (tmp_path / "lvmodels_inner.py").write_text(template.format("", "inner", value))
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout.strip() == value, done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="PyTensor keeps nothing in the home folder")
def test_without_a_writable_home_or_install_the_caches_go_to_a_private_folder(tmp_path):
    # Files in the folders' places stop the superuser too, whom permissions would not.
    for name in (".pytensor", ".cache", "Library", "__pycache__"):
        (tmp_path / name).touch()
    with tempfile.TemporaryDirectory() as temporary:
        run(tmp_path, TMPDIR=temporary)
        (spare,) = Path(temporary).glob("lvmodels-*")
        assert spare.stat().st_mode & 0o077 == 0
        assert len({path.parent for path in spare.rglob("*.nbc")}) == 2


def test_every_module_imports_without_posix_only_modules_or_nutpie():
    script = """
import importlib, pkgutil, sys
import joblib, pymc, pytensor
for name in ("resource", "fcntl", "pwd", "grp", "termios", "nutpie"):
    sys.modules[name] = None
import forest, lvmodels, simulations
for package in (lvmodels, forest, simulations):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        try:
            module.name.endswith("__main__") or importlib.import_module(module.name)
        except lvmodels.LVError as error:
            assert "needs nutpie" in str(error) and module.name.startswith("simulations")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
