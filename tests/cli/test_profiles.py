import pytest

from eddl.cli.compose import configure
from eddl.errors import BadInput


def test_the_extension_may_be_in_capitals(tmp_path):
    (tmp_path / "BOARD.YAML").write_text("step_ms: {pernet: 500}\n")
    assert configure([f"device={tmp_path / 'BOARD.YAML'}"]).step_ms_of(1) == 500


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "no step_ms"), ("name: mine\n", "no step_ms"), ("step_ms:\n\tpernet: 5\n", "line 2")],
)
def test_a_bad_profile_names_its_fault(tmp_path, text, cause):
    (tmp_path / "board.yaml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        configure([f"device={tmp_path / 'board.yaml'}"])


def test_a_profile_may_be_named_in_quotes_and_changed_in_part(tmp_path):
    (tmp_path / "my board.yaml").write_text("step_ms: {pernet: 500}\njitter: 0.1\n")
    device = configure([f"device='{tmp_path / 'my board.yaml'}'", "device.jitter=0.2"]).device
    assert (device.step_ms, device.jitter) == ({"pernet": 500}, 0.2)
