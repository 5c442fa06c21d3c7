from eddl.cluster.remarks import Remarks

RULE = "-" * 74 + "\n"


def test_only_the_remarks_on_the_ending_are_left_out(capsys):
    warning = f"{RULE}Open MPI failed to TCP connect to a peer MPI process.\n{RULE}"
    ending = f"{RULE}prterun noticed that process rank 2 with PID 7 on node pi3 exited on\n"
    ending += f"signal 9 (Killed).\n{RULE}"
    unclosed = f"{RULE}Sorry!\n"
    remarks = Remarks()
    remarks.relay(f"ssh: no route\n{warning}{ending}{unclosed}".splitlines(keepends=True))
    assert capsys.readouterr().err == f"ssh: no route\n{warning}{unclosed}"
    assert remarks.killed == "Rank 2 on pi3 was killed by signal 9 (Killed)"
    assert not remarks.explained
