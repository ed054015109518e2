from contextlib import suppress

import pytest

from tfrefit.core.files import remove_tree


@pytest.fixture(autouse=True)
def free_the_disk_after_a_pass(request, home, tmp_path):
    """These tests would leave 10 GB a run, and pre-flight in the later ones would find too little."""
    failures = request.session.testsfailed
    yield
    if request.session.testsfailed == failures:
        for directory in (home, tmp_path):
            with suppress(OSError):  # A Bazel server may still be writing there.
                remove_tree(directory)
            # Its name stays taken, so that no later test meets a Bazel server or a cache of this one.
            directory.mkdir(exist_ok=True)
