import os

from hypothesis import given
from hypothesis import strategies as st

from support import machines
from tfrefit.machine.view import FileView


def view_of(system, files=(), **keys):
    return FileView(machines.as_snapshot({"format": 1, "os": system, "files": dict.fromkeys(files), **keys}))


def test_windows_ignores_case_slashes_and_quotes():
    view = view_of(
        "windows", ["C:\\Tools\\bin\\A.dll", "\\\\nas\\sw\\b.dll"], env={"Path": '"c:/TOOLS/bin/";;D:\\'}
    )
    assert view.search_path("PATH") == ["c:\\TOOLS\\bin", "D:\\"]
    assert view.realpath("c:/tools/x/../BIN/a.DLL") == "C:\\Tools\\bin\\A.dll"
    assert view.listdir("c:\\") == ["Tools"]
    assert view.find(["D:\\", "//NAS/sw"], "B.DLL") == "\\\\NAS\\sw\\b.dll"
    assert view.contains("C:\\tools", "c:/Tools/bin") and not view.contains("C:\\Tool", "C:\\Tools")


def test_linux_follows_links_and_minds_case():
    links = {
        "/cuda": "opt/c",
        "/cuda/lib/x.so": "x.so.1",
        "/cuda/lib/gone.so": "gone.so.1",
        "/a": "b",
        "/b": "a",
    }
    view = view_of("linux", ["/cuda/lib/x.so.1"], links=links)
    assert view.realpath("/cuda/lib/x.so") == "/opt/c/lib/x.so.1"
    assert view.realpath("/cuda/absent/y") == "/opt/c/absent/y"
    assert not view.exists("/cuda/lib/X.so") and not view.exists("/a")
    assert view.find(["/cuda/lib"], "gone.so") is None


NAMES = st.sampled_from(["d", "e", "f", "k", "l", "m"])
ROUTES = st.lists(NAMES, min_size=1, max_size=3).map("/".join)


@given(st.fixed_dictionaries(dict.fromkeys(("k", "d/l", "d/e/m"), ROUTES)), st.booleans())
def test_links_lead_where_the_kernel_says(tmp_path_factory, targets, absolute):
    root = tmp_path_factory.mktemp("links").resolve()
    links = {f"{root}/{link}": f"{root}/{to}" if absolute else to for link, to in targets.items()}
    snapshot = {"files": dict.fromkeys(f"{root}/{file}" for file in ("f", "d/f", "d/e/f")), "links": links}
    machines.write_to_disk(snapshot, root)
    view = view_of("linux", snapshot["files"], links=links)
    for path in (link + below for link in links for below in ("", "/f", "/e/f", "/l", "/m/f")):
        assert view.exists(path) == os.path.exists(path)
        assert not view.exists(path) or view.realpath(path) == os.path.realpath(path)
