from dataclasses import asdict

import pytest

from eddl.cli.compose import configure
from eddl.config import Config, from_dict
from eddl.config.overrides import groups
from eddl.errors import BadInput

AWKWARD = ["é", "run (1)", "~", "{rank}", "2024_01", "${x}", "a=b,c", "it's", "true", "[1]", "1e3"]


def test_plain_overrides_reach_their_settings():
    config = configure(["model.hidden=[8,4]", "model=mlp", "lr=1e-3", "+seed=4", "method=ssp"])
    assert (config.model.name, config.model.hidden) == ("mlp", [8, 4])
    assert (config.lr, config.seed, config.method.aggregation) == (0.001, 4, "ssp")
    assert from_dict(Config, asdict(config)) == config


@pytest.mark.parametrize("group", ["model", "method", "optimizer"])
def test_every_option_of_a_group_composes(group):
    for option in groups()[group]:
        assert getattr(configure([f"{group}={option}"]), group).name == option.removeprefix(
            "plain_"
        )


@pytest.mark.parametrize("text", AWKWARD)
def test_paths_and_column_names_are_literal(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    config = configure(["data=file", f"data.path={text}", f"data.label={text}", f"out={text}"])
    assert config.data.path == config.data.label == config.out == text


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("wokers=3", "Did you mean workers"),
        ("momentum=0.5", "Did you mean optimizer.momentum"),
        ("loss=0.01", "Did you mean net.loss"),
        ("loss=focal", "not a setting. See eddl-train --help"),
        ("dropout=0.5", "not a setting. See eddl-train --help"),
        ("without_effect={}", "not a setting"),
        ("model=resnet", "Choose from .*lenet, mlp"),
        ("epochs", "not a key=value"),
        ("--multirun", "not a key=value"),
        ("epochs=ten", "whole number"),
        ("epochs=1.5", "whole number"),
        ("epochs=1,2", "whole number"),
        ("epochs=", "whole number"),
        ("epochs=null", "whole number"),
        ("epochs=???", "whole number"),
        ("epochs=${x}", "whole number"),
        ("epochs=0", "from 1"),
        ("workers=-1", "from 0"),
        ("batch_size=0", "from 1"),
        ("lr=nan", "finite"),
        ("lr=é", "a number"),
        ("target_accuracy=97", "Write 97% as 0.97"),
        ("resume=maybe", "true or false"),
        ("resume=true", "Add out="),
        ("dispatch=random", "Choose from dynamic, static"),
        ("model.hidden=[8", "list"),
        ("model.hidden=8", "list"),
        ("model.hidden={a:1}", "list"),
        ("model.hidden=[[8]]", "list"),
        ("model.hidden=[0]", "above 0"),
        ("device.step_ms=3", "device.step_ms"),
        ("net.changes={at:1}", "net.changes"),
        ("out=", "out is empty"),
        ("data=file", "Add data.path"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(argument, message):
    with pytest.raises(BadInput, match=message) as caught:
        configure([argument])
    assert "\n" not in str(caught.value)


def test_mpirun_decides_the_number_of_workers():
    assert (
        configure([], world_size=5).workers == configure(["workers=4"], world_size=5).workers == 4
    )
    with pytest.raises(BadInput, match="does not fit mpirun's 5 ranks"):
        configure(["workers=2"], world_size=5)
