from hosts.conftest import boards, running_boards

__all__ = ["boards", "running_boards"]
