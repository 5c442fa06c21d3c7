"""Read a hostfile, in Open MPI's syntax or MPICH's."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from eddl.errors import BadInput, require

# No name can pass for an option or mean anything to a shell: mpirun hands them on unquoted.
NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}"
ADDRESS = re.compile(rf"(?:(?P<user>{NAME})@)?(?P<name>{NAME})(?::(?P<slots>[^:]*))?")
KEYS = {
    **dict.fromkeys(("slots", "cpu", "count"), "slots"),
    **dict.fromkeys(("max_slots", "max-slots", "slots_max", "slots-max"), "max_slots"),
    **dict.fromkeys(("user", "username", "user_name", "user-name"), "user"),
    **{key: key for key in ("binding", "ifhn")},  # accepted, but EDDL chooses these itself
}
MOST_SLOTS = 4096
FORMS = "Write one host a line, as NAME, USER@NAME, NAME slots=2 or NAME:2."


@dataclass(frozen=True)
class Host:
    """A machine as a hostfile lists it."""

    name: str
    slots: int = 1
    user: str | None = None

    @property
    def login(self) -> str:
        return f"{self.user}@{self.name}" if self.user else self.name


def read_hostfile(path: str | Path) -> list[Host]:
    """The hosts in order. One that is listed again gains slots."""
    hosts: dict[str, Host] = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", _read_text(path)), 1):
        if not (text := line.partition("#")[0].strip()):
            continue
        try:
            host = _parse(text)
            if earlier := hosts.get(host.name.lower()):
                require(earlier.user == host.user, "The host is listed above with another user.")
                host = replace(earlier, slots=earlier.slots + host.slots)
        except BadInput as error:
            raise BadInput(f"{path}, line {number}: {text[:60]!r}. {error}") from error
        hosts[host.name.lower()] = host
    require(hosts, f"The hostfile {path} names no host. {FORMS}")
    return list(hosts.values())


def asks_for_one_rank_a_host(path: Path) -> bool:
    """Whether the file has slots=1 in a comment, and gives no host more."""
    try:
        marked = re.search(r"#\s*slots\s*=\s*1\b", _read_text(path))
        return bool(marked) and all(host.slots == 1 for host in read_hostfile(path))
    except BadInput:  # mpirun has accepted it, and knows more forms
        return False


def first_slots(hosts: Sequence[Host], ranks: int) -> list[Host]:
    """The hosts that this many ranks fill, each with only the slots that are used."""
    slots = sum(host.slots for host in hosts)
    require(
        ranks <= slots,
        f"workers={ranks - 1} and the leader need {ranks} slots, but the hostfile has {slots}. "
        "Add hosts or slots, or leave workers out.",
    )
    used = []
    for host in hosts:
        if ranks > 0:
            used.append(replace(host, slots=min(host.slots, ranks)))
        ranks -= host.slots
    return used


def _read_text(path: str | Path) -> str:
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read the hostfile {path}: {error.strerror}.") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A comment may be in any encoding. Elsewhere a stray byte fails as part of its line.
    return data.decode("utf-16" if wide else "utf-8-sig", errors="replace")


def _parse(text: str) -> Host:
    first, *options = re.sub(r"\s*=\s*", "=", text).split()
    if not (address := ADDRESS.fullmatch(first)):
        raise BadInput(f"That is not a host name or an IPv4 address. {FORMS}")
    values = {key: value for key, value in address.groupdict().items() if value is not None}
    for option in options:
        key, equals, value = option.partition("=")
        require(key != "port", "Set the host's Port in ~/.ssh/config instead.")
        require(equals and key in KEYS, f"{option[:60]!r} is not understood. {FORMS}")
        require(KEYS[key] not in values, f"It gives the {KEYS[key]} twice.")
        values[KEYS[key]] = value
    slots = _count(values.get("slots", values.get("max_slots", "1")))
    require(slots <= _count(values.get("max_slots", str(slots))), "Its slots exceed max_slots.")
    user = values.get("user")
    require(user is None or re.fullmatch(NAME, user), "That is not a user name.")
    return Host(values["name"], slots, user)


def _count(text: str) -> int:
    require(
        re.fullmatch(r"[0-9]{1,9}", text) and 1 <= int(text) <= MOST_SLOTS,
        f"Slots must be a whole number from 1 to {MOST_SLOTS}.",
    )
    return int(text)
