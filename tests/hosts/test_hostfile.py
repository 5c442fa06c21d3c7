import pytest

from eddl.cluster.hostfile import Host, first_slots, read_hostfile
from eddl.errors import BadInput


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "hosts").write_bytes(text.encode(encoding))
        return read_hostfile(tmp_path / "hosts")

    return read


@pytest.mark.parametrize(
    ("line", "host"),
    [
        ("pi-1.local", Host("pi-1.local")),
        ("\t10.0.0.7  slots = 2 # the fast one", Host("10.0.0.7", 2)),
        ("a slots=2 max_slots=4", Host("a", 2)),
        ("a max-slots=4", Host("a", 4)),
        ("a:3", Host("a", 3)),
        ("a:3 ifhn=a-eth user=pi", Host("a", 3, "pi")),
        ("pi@a slots=2", Host("a", 2, "pi")),
        ("a\nA:2", Host("a", 3)),
    ],
)
def test_both_syntaxes(read, line, host):
    assert read(line) == [host]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_editor_s_file(read, encoding, end):
    assert read(end.join(["b", "# café", "", "a:2", ""]), encoding) == [Host("b"), Host("a", 2)]


@pytest.mark.parametrize(
    "line",
    [
        *("a slots=0", "a slots=two", "a slots=", "a:", "a:-1", "a:2 slots=2", "a slot=2", "a b"),
        *("a slots=3 max_slots=2", "a:99999999999", "a:٢", "a port=2222", "pi@first", "fe80::1"),
        *("-oProxyCommand=true", "pi@-v", "a user=-v", "a;true", "$(true)", "a,b", "@a", "a\0"),
    ],
)
def test_a_malformed_line_is_named(read, line):
    with pytest.raises(BadInput, match="hosts, line 3: "):
        read(f"first\n# comment\n{line}\n")


def test_no_hosts_and_no_file(read, tmp_path):
    with pytest.raises(BadInput, match="names no host"):
        read("# nothing\n")
    with pytest.raises(BadInput, match="Cannot read"):
        read_hostfile(tmp_path / "missing")


def test_fewer_ranks_take_the_first_slots():
    hosts = [Host("a", 2), Host("b", 2), Host("c")]
    assert first_slots(hosts, 3) == [Host("a", 2), Host("b", 1)]
    with pytest.raises(BadInput, match="need 6 slots, but the hostfile has 5"):
        first_slots(hosts, 6)
