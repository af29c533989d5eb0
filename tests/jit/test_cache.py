"""An edit to anything that a kernel uses is never hidden by its compiled code."""

import os
import subprocess
import sys

SOURCES = {
    "numbers_used.py": "FACTOR = 2",
    "helper.py": """
from masthead.jit import inlined

@inlined
def offset():
    return 1
""",
    "middle.py": """
from helper import offset
from masthead.jit import kernel

@kernel
def shifted(x):
    return x + offset()
""",
    "top.py": """
from masthead.jit import compile_progress, kernel
from middle import shifted
from numbers_used import FACTOR

@kernel
def result(x):
    return FACTOR * shifted(x)
""",
}


def test_an_edit_to_a_helper_or_a_constant_in_another_file_is_compiled_and_nothing_else_is(tmp_path):
    def run():
        script = "import top; print(top.result(10), top.compile_progress() is not None)"
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=settings, text=True).split()

    for name, text in SOURCES.items():
        (tmp_path / name).write_text(text)
    assert (run(), run()) == (["22", "True"], ["22", "False"])
    (tmp_path / "helper.py").write_text(SOURCES["helper.py"].replace("return 1", "return 5"))
    assert run() == ["30", "True"]
    (tmp_path / "numbers_used.py").write_text("FACTOR = 3\n")
    assert run() == ["45", "True"]
    assert len(list((tmp_path / "cache/masthead/kernels").glob("top-*"))) == 1
