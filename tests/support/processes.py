"""What Linux says of a process that need not be our child."""

from pathlib import Path


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def has_ended(pid):
    return state_of(pid) == "Z"
