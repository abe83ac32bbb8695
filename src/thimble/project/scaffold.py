"""The files of a new project, derived from the ones that this repository runs on."""

import io
import json
import tomllib
from pathlib import Path
from string import Template
from typing import Any

from ruamel.yaml import YAML

from thimble.core.config import read_yaml
from thimble.core.paths import PARAMS_FILE, get_template_directory
from thimble.core.text import format_code_span
from thimble.modeling.kinds import list_builtin_kinds
from thimble.pipeline.pin import PIN_FILE

DEVELOPMENT_MARKER = "# Thimble's own development"  # a project's copy of a file ends before this
KIND_TEMPLATE = """\
# The built-in kind. To add your own, create a file here with a class called Config.
from thimble.models.{} import Config  # noqa: F401
"""
# In a project, these replace deps on the library's source, and the other such deps are removed.
PROJECT_DEPS = {
    "stages/_checkout.py": str(PIN_FILE),
    "src/thimble/models": "kinds",
    "src/thimble/models/${item.kind}.py": "kinds/${item.kind}.py",
}


def create_managed_files() -> dict[str, bytes]:
    """Return the files that `thimble upgrade` keeps current, by path in the project."""
    origin = get_template_directory()
    build = tomllib.loads((origin / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"]["build"]
    files = {f"kinds/{kind}.py": KIND_TEMPLATE.format(kind) for kind in list_builtin_kinds()}
    for pattern in build["targets"]["wheel"]["hooks"]["custom"]["derived"]:
        for path in sorted(origin.glob(pattern)):
            name = path.relative_to(origin).as_posix()
            files[name] = _derive_file(name, path.read_text("utf-8"))
    return {name: text.encode() for name, text in files.items()}


def _derive_file(name: str, text: str) -> str:
    text = text.partition(DEVELOPMENT_MARKER)[0].rstrip() + "\n"
    if name == "dvc.yaml":
        return _derive_pipeline(text)
    if name == "Makefile":
        return text.replace("pyproject.toml", str(PIN_FILE)).replace(" -e .", "")
    return text.replace("import _checkout  # noqa: F401\n\n", "")


def _derive_pipeline(text: str) -> str:
    yaml, output = YAML(), io.StringIO()  # a round trip, which preserves comments
    yaml.preserve_quotes = True
    yaml.indent(mapping=2, sequence=4, offset=2)
    pipeline = yaml.load(text)
    for stage in pipeline["stages"].values():
        deps = stage.get("do", stage)["deps"]
        for index, dep in reversed(list(enumerate(deps))):
            if dep in PROJECT_DEPS:
                deps[index] = PROJECT_DEPS[dep]
            elif dep.startswith("src/"):
                del deps[index]
    yaml.dump(pipeline, output)
    return output.getvalue()


def create_user_files(params: dict[str, Any]) -> dict[str, bytes]:
    """Return the files that belong to the user once they are written."""
    source, models = str(params["data"]["source"]), list(params["models"])
    readme = Template(Path(__file__).with_name("readme_template.md").read_text("utf-8"))
    floors = (get_template_directory() / "floors.yaml").read_text("utf-8")
    if params != read_yaml(get_template_directory() / PARAMS_FILE):  # they fit only the defaults
        comments = floors.partition("datasets/")[0]
        floors = f"{comments}# {json.dumps(source)}:\n#   {models[0]}: 0.9\n"
    files = {
        "README.md": readme.substitute(
            title=format_code_span(Path(source).stem),
            source=format_code_span(source),
            model=models[-1],
        ),
        "corrections.csv": "id,label\n",
        "floors.yaml": floors,
        "requirements.txt": f"# Add any library that your own kinds need.\n-r {PIN_FILE}\n",
    }
    return {name: text.encode() for name, text in files.items()}
