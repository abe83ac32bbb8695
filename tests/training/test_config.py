import re

import pytest
import yaml

from benchmarks.harness import edit_params
from tests.helpers.projects import PARAMS, ROOT
from thimble.core.config import parse_config, read_yaml
from thimble.data.config import DataConfig
from thimble.data.download.manifest import Manifest, read_manifest
from thimble.dataset import InputSpec
from thimble.errors import ThimbleError
from thimble.hardware.config import HardwareConfig
from thimble.modeling.kinds import list_builtin_kinds, load_kind
from thimble.project.validation import validate_source
from thimble.training.config import TrainingConfig, parse_run_config, parse_run_configs


def validate_params(params):
    parse_run_configs(params)
    validate_source(params["data"])


@pytest.fixture(autouse=True)
def _enter_repository_root(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("sed", 1, "did you mean seed?"),
        ("seed", -1, "seed is -1"),
        ("data.sorce", "x", "did you mean data.source?"),
        ("data.source", "nowhere", "data.source is 'nowhere': no such file"),
        ("hardware.device", "gpu", "hardware.device is 'gpu': should be 'auto', 'cpu'"),
        ("models.cnn.batchsize", 8, "did you mean models.cnn.batch_size?"),
        ("models.cnn.dropout", 1.5, "models.cnn.dropout is 1.5: should be less than 1"),
        ("models.cnn.lr", None, "models.cnn.lr is missing"),
        ("models.cnn.lr", float("nan"), "models.cnn.lr is nan"),
        ("models.cnn.kind", "cnm", "did you mean cnn?"),
        ("models.cnn.layers", ["pool"], "should start with a number"),
        ("models.a; rm", PARAMS["models"]["mlp"], "rename it"),
        ("models.MLP", PARAMS["models"]["mlp"], "differ only by case"),
        ("models", {"v1.2": PARAMS["models"]["mlp"]}, "rename it"),
    ],
)
def test_invalid_param_error_names_full_key(tmp_path, key, value, message):
    (tmp_path / "params.yaml").write_text(yaml.dump(PARAMS))
    edit_params(tmp_path, {key: value})
    with pytest.raises(ThimbleError, match=re.escape(message)):
        validate_params(read_yaml(tmp_path / "params.yaml"))


@pytest.mark.parametrize("path", sorted(ROOT.glob("recipes/*.yaml")), ids=lambda path: path.stem)
def test_every_recipe_validates_and_builds_network(path):
    params = read_yaml(path)
    params["data"]["source"] = "datasets/digits.yaml"
    validate_params(params)
    for name in params["models"]:
        side = 32 if "photos" in path.stem else 28
        input_spec = InputSpec(height=side, width=side, channels=1)
        network = parse_run_config(params, name).architecture.build(input_spec, 7)
        assert list(network.parameters())[-1].shape == (7,)


def test_digit_datasets_disable_mirror_unless_overridden():
    def resolve_mirror(name, **settings):
        config = parse_config(DataConfig, {"source": f"datasets/{name}.yaml", **settings}, "data")
        return config.apply_defaults(read_manifest(config.source)).mirror

    assert [resolve_mirror(name) for name in ("mnist", "digits", "fashion-mnist")] == [
        False,
        False,
        True,
    ]
    assert resolve_mirror("mnist", mirror=True)


def test_params_page_lists_every_param_with_default():
    sections = {"data": DataConfig, "hardware": HardwareConfig, "Training": TrainingConfig}
    sections |= {kind: load_kind(kind, "") for kind in list_builtin_kinds()}
    parts = re.split(r"(?m)^#+ `?(.*?)`?\n", (ROOT / "docs/params.md").read_text("utf-8"))
    documented = {
        heading: dict(re.findall(r"(?m)^\| `(\w+)` \| `?(.*?)`? \|", text))
        for heading, text in zip(parts[1::2], parts[2::2], strict=True)
    }
    for heading, section in sections.items():
        defaults = {
            name: "required" if field.is_required() else field.default
            for name, field in section.model_fields.items()
        }
        documented_defaults = {
            name: yaml.safe_load(text) for name, text in documented[heading].items()
        }
        assert documented_defaults == yaml.safe_load(yaml.safe_dump(defaults)), heading
    assert set(documented["Manifests"]) == set(Manifest.model_fields) - set(DataConfig.model_fields)
