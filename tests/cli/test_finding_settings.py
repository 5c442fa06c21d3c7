"""The reference of the settings, --help, and Hydra's flags."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from eddl import BadInput
from eddl.cli import train
from eddl.cli.compose import configure
from eddl.config import reference
from eddl.config.overrides import KEYS

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def shown(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def shown(*arguments, code=0):
        monkeypatch.setattr("sys.argv", ["eddl-train", *arguments])
        assert train.main() == code
        return "".join(capsys.readouterr())

    return shown


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_the_reference_is_current_and_the_help_has_every_key(shown):
    assert (DOCS / "settings.md").read_text() == reference.page()
    assert set(re.findall(r"^  ([\w.]+)=", shown("--help"), re.MULTILINE)) >= KEYS.keys()
    assert re.findall(r"^  (\S+)", shown("--help", "staleness_b"), re.MULTILINE) == [
        "method.staleness_bound=3"
    ]
    assert "No setting has colour" in shown("--help", "colour", code=2)


def test_what_is_shown_can_be_run_again(shown):
    settings = ("method=fedprox", "net=wifi", "model=mlp", "model.hidden=[8,4]", "data.label=é 1")
    settings += ("device=rpi4", "faults=[{kind:kill,rank:1,at:2}]")
    settings += ("cluster=sim", "data=file", "data.path=2024_01")
    save("all.yaml", shown(*settings, "--cfg", "job"))
    assert configure(["--config-name", "all"]) == replace(
        configure(settings), left_open=[], model=configure(["-cn", "all"]).model
    )
    assert configure(["-cn", "all"]).model.hidden == [8, 4]
    assert configure(["-cn", "all", "method=async"]).method.aggregation == "async"
    assert shown(*settings, "-c", "job", "-p", "net.mbps") == "50\n"
    assert "would be refused. cluster=local cannot" in shown("net=wifi", "--cfg", "job")
    assert not Path("runs").exists()


def test_the_examples_of_the_docs(shown):
    section = (DOCS / "training.md").read_text().split("## Settings in files")[1].split("\n## ")[0]
    blocks = re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)
    for language, text in blocks:
        if language == "yaml":
            save(text.split()[1], text)
        else:
            outputs = [shown(*shlex.split(line, comments=True)[1:]) for line in text.splitlines()]
    config = yaml.safe_load(outputs[-1])
    assert (config["workers"], config["model"]["name"]) == (8, "mlp")
    assert config["data"]["partition"] == "dirichlet"
    method = config["method"]
    assert (method["name"], method["local_rule_options"]) == ("strong_pull", {"mu": 1.0})


def test_a_file_builds_on_one_beside_it_and_may_set_any_key(shown):
    save("c/method/base.yaml", "# @package _global_\nmethod: {local_steps: 3}\nlr: 0.3")
    save("c/method/mine.yaml", "defaults: [base]\nmethod: {codec: int8}")
    save("c/device/slow.yaml", "defaults: [rpi4]\ngflops: 3")
    config = configure(["--config-dir", "c", "method=mine", "device=slow"])
    assert (config.method.name, config.method.local_steps, config.lr) == ("mine", 3, 0.3)
    assert (config.device.name, config.device.gflops, config.device.cores) == ("slow", 3, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config-dir nowhere", "There is no folder"),
        ("--config-dir", "expected one argument"),
        ("-cd c method=nobody", "method=nobody is unknown"),
        ("-cd c method=loop", "loop.yaml is not a method"),
        ("-cd c -cn absent", "Cannot read the task"),
        ("-cd c -cn set/a +set=b", "Keep one of them"),
        ("-cd c +set=b", "may choose options"),
        ("--cfg hydra", "invalid choice"),
        ("-p net", "goes with --cfg"),
    ],
)
def test_a_bad_flag_is_named(shown, arguments, message):
    save("c/method/loop.yaml", "defaults: [loop]")
    save("c/set/a.yaml", "epochs: 1")
    save("c/set/b.yaml", "defaults: [a]")
    with pytest.raises(BadInput, match=message):
        configure(arguments.split())
