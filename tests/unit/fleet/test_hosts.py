import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrefit.core.errors import RefitError
from tfrefit.fleet.hosts import HOST_LIMIT, SIZE_LIMIT, Host, _host, read_hosts

CLEAN = "# The lab\ngpu1\nada@gpu2.example.org:2222  # upstairs\n\n10.0.0.7\n[fd00::1]:22\nfd00::2\n"
HOSTS = [
    Host("gpu1"),
    Host("gpu2.example.org", "ada", 2222),
    Host("10.0.0.7"),
    Host("fd00::1", port=22),
    Host("fd00::2"),
]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "hosts").write_bytes(text.encode(encoding))
    return read_hosts(tmp_path / "hosts")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", " \t\n  ", ",\n", ";\r\n", "\u00a0\n"])
def test_reads_a_list_however_it_was_saved(tmp_path, encoding, line_end):
    assert read(tmp_path, CLEAN.replace("\n", line_end), encoding) == HOSTS


def test_a_spreadsheets_heading_quotes_and_repeats_are_dropped(tmp_path):
    assert read(tmp_path, 'Hostname\n"gpu1"\nGPU1\nssh://gpu2/\n') == [Host("gpu1"), Host("gpu2")]


@pytest.mark.parametrize(
    "text",
    [
        "NODELIST\ngpu[08-10],login\n",
        "Node\ngpu08\ngpu09\ngpu10\nlogin\n",
        "Server\n------\ngpu[08,09-10]\nlogin\n",
        "Host name,\ngpu[08-10],\nlogin,\n",
        "gpu08,gpu09, gpu10,login",
        "gpu[0][8-9],gpu10\nlogin\n",
        "PARTITION NODES STATE NODELIST\ngpu* 3 idle gpu[08,09-10]\nall 2 mix gpu08,login\nx 0\n",
        'Room,Node name,GPU\n"1, east",gpu08,A100\n,"gpu[09,10]",T4\n2,,\n2,login,\n',
        "Tue Mar 05 10:00:00 2024\nNODELIST NODES STATE\ngpu[08-10] 3 idle\nlogin 1 mix\n",
        "sep=,\nGPU servers,\n\nRoom,Node\nRoom #2,gpu[08-10] # new\n# 2,gone\n3,login\n",
        "Room,Node\n#N/A,gpu[08-10]\n#DIV/0!,login\n#OLD,gone\n",
        "Raum;Server\nB\u00fcro;gpu[08-10]\n;login\n",
        "Room\tNode\n\tgpu[08-10]\nhall 2\tlogin\n",
        "gpu08 slots=4\ngpu09 slots=4 max-slots=8\ngpu10\nlogin\n",
        "# J\u00fcrgen\u2019s \u2013 2\u20ac\ngpu[08-10]  # B\u00fcro\nlogin\n",
    ],
)
def test_reads_what_a_cluster_or_a_spreadsheet_prints(tmp_path, text):
    assert read(tmp_path, text, "cp1252") == list(map(Host, ["gpu08", "gpu09", "gpu10", "login"]))


@pytest.mark.parametrize(
    "text",
    [
        'Host,Notes\r\na,"new fan\nspare"\r\nb,\r\nc,"# 2\n\nsaid ""x"", y"\r\n',
        '"GPU\nmodel";"Host\nname"\n"one\ntwo";a\nx;"b\nc"\n',
        'Host\tScreen\na\t27"\nb\t"24 inch\nc\tnone\n',
    ],
)
def test_a_cell_may_hold_line_breaks_and_a_stray_quote_hides_no_host(tmp_path, text):
    assert read(tmp_path, text) == [Host("a"), Host("b"), Host("c")]


@pytest.mark.parametrize(
    "text",
    [
        "Host,GPUs\na,2\ntotal1,4\nTotal,6\n",
        "Room;Host;GPUs\n1;a;2\nSubtotal;1;2\n2;total1;4\nGrand Total;2;6\n",
        "Room\tHost\n1\ta\n2\ttotal1\nall\tTOTAL:\n",
        "NODELIST GPUS\na 2\ntotal1 4\nTotal 6\n",
        'a\ntotal1\n"Total"\n',
    ],
)
def test_a_tables_total_is_no_host(tmp_path, text, capsys):
    assert read(tmp_path, text) == [Host("a"), Host("total1")]
    assert "taken for a total" in capsys.readouterr().err


def test_a_host_may_be_named_total(tmp_path):
    assert read(tmp_path, "ssh://total\ntotal.lab\nsum:22\n") == [
        Host("total"),
        Host("total.lab"),
        Host("sum", port=22),
    ]


def test_line_numbers_count_the_breaks_in_a_cell(tmp_path):
    with pytest.raises(RefitError, match="line 4: 'b!'"):
        read(tmp_path, 'Host,Notes\na,"x\ny"\nb!,z')


def test_a_range_keeps_its_user_and_port_and_counts_past_its_width(tmp_path):
    assert read(tmp_path, "ada@n[9-10].lab:22") == [Host("n9.lab", "ada", 22), Host("n10.lab", "ada", 22)]


def test_a_host_named_like_a_heading_is_not_dropped_in_silence(tmp_path, capsys):
    assert read(tmp_path, "server\nnode\n") == [Host("node")]
    assert "ssh://NAME" in capsys.readouterr().err
    assert read(tmp_path, "gpu[1]\nserver\n") == [Host("gpu1"), Host("server")]
    assert read(tmp_path, "ssh://server\nnode\n") == [Host("server"), Host("node")]


@pytest.mark.parametrize(
    "entry",
    ["-oProxyCommand=x", "-v", "-a@gpu", "a@-v", "gpu; ls", "$(ls)", "`ls`", "a|b", "%h", "../x", "gpu1 gpu2",
     "gpu:0", "gpu:70000", "gpu:ssh", "1:2:3", "gpu[4-1]", "gpu[1-", "gpu[a-c]", "gpu1,A100", "grüße"],
)  # fmt: skip
def test_refuses_what_is_not_a_host_and_names_the_line(tmp_path, entry):
    with pytest.raises(RefitError, match=f"line 2: {re.escape(repr(entry))} is not a host"):
        read(tmp_path, f"gpu0\n{entry}\n")


@given(st.text("ab1.-_@:[]/ ;$'\"%=", max_size=8))
def test_no_host_is_an_option_or_means_anything_to_a_shell(entry):
    if host := _host(entry):
        assert all(re.fullmatch(r"[\w:][\w.:@-]*", word) for word in (host.name, host.user or "nobody"))
        assert _host(str(host)) == host


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nobody\n", "names no host"),
        ("a\n" * (HOST_LIMIT + 1), "limit"),
        ("#" * (SIZE_LIMIT + 1), "limit"),
        ("a[0-999999999][0-999999999]", "limit"),
    ],
    ids=["empty", "many", "large", "vast range"],
)
def test_limits(tmp_path, text, message):
    with pytest.raises(RefitError, match=message):
        read(tmp_path, text)
