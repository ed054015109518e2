"""The lab's tasks.py of docs/python.md, as it is written, on rehearsals."""

import re
import subprocess
import sys

import pytest

from sandbox import parts
from support.cli import CHECKOUT


@pytest.mark.slow
def test_it_publishes_two_tested_wheels(tmp_path):
    page = (CHECKOUT / "docs" / "python.md").read_text()
    (tmp_path / "tasks.py").write_text(re.search(r"(?s)```python\n(.*?)```", page)[1])
    places = {
        "source": parts.source_archive(), "rules": parts.rules(), "bazel": parts.bazel(),
        "cuda": parts.cuda(), "python": parts.python(), "rehearse": "true",
    }  # fmt: skip
    (tmp_path / "tf-refit.toml").write_text(
        "".join(f"{name} = '{value}'\n" for name, value in places.items())
    )
    subprocess.run([sys.executable, "-m", "invoke", "release", "--to", "index"], cwd=tmp_path, check=True)
    variants = sorted(re.search(r"sm\d+", wheel.name)[0] for wheel in tmp_path.glob("index/**/*.whl"))
    assert variants == ["sm75", "sm86"]
