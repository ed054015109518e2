import os
import time
from types import SimpleNamespace

from tfrefit.core import stamps


def test_stored_stamps_keep_their_values(tmp_path):
    status = SimpleNamespace(st_mode=0o100644, st_size=3, st_mtime_ns=10**18)
    assert stamps.listing_stamp([("a", status)])[:16] == "e2af5823fcbd091d"
    (tmp_path / "a").write_text("one")
    os.utime(tmp_path / "a", ns=(0, 10**18))
    assert stamps.stamps_by_name(tmp_path, ["a", "absent"]) == {"a": 10**18 + 3}


def test_a_digest_is_remembered_only_for_settled_files_and_until_they_change(tmp_path, monkeypatch):
    def digest(answer):
        return stamps.remembered_digest("subject", [("a", file.stat())], lambda: answer)

    (file := tmp_path / "a").write_text("one")
    monkeypatch.setattr(stamps, "_COARSEST_CLOCK_NS", 10**12)
    assert [digest("first"), digest("second")] == ["first", "second"]
    monkeypatch.setattr(stamps, "_COARSEST_CLOCK_NS", 0)
    assert [digest("third"), digest("fourth")] == ["third", "third"]
    before = file.stat()
    time.sleep(0.02)
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest("fifth") == "fifth"


def test_a_listing_gives_the_same_stamps_and_a_link_has_its_targets(tmp_path):
    (tmp_path / "a").write_text("abc")
    os.utime(tmp_path / "a", ns=(10**18, 10**18))
    (tmp_path / "link").symlink_to("a")
    (tmp_path / "broken").symlink_to("absent")
    listed = [(path.name, path.lstat()) for path in tmp_path.iterdir()]
    found = stamps.stamps_by_name(tmp_path, ["a", "link", "broken"], listed)
    assert found == {"a": 10**18 + 3, "link": 10**18 + 3}
