"""The models being served. Each is reloaded when its file changes."""

from contextlib import suppress
from pathlib import Path
from threading import Lock

from PIL import Image

from thimble.core import paths
from thimble.core.config import read_yaml, require_mapping
from thimble.core.directories import get_file_signature
from thimble.core.log import logger
from thimble.errors import ThimbleError
from thimble.model import Model, load


class ModelStore:
    """Serves `model_file`, or else every model of the project at `root`."""

    def __init__(self, root: Path | None, model_file: Path | None) -> None:
        self._root, self._lock = root if model_file is None else None, Lock()
        self.files = {model_file.stem: model_file} if model_file else {}
        self._signatures: dict[str, tuple[int, ...]] = {}
        self._models: dict[str, Model] = {}
        if model_file:
            self._load_model(model_file.stem, model_file)  # a bad file stops the command
        self.get_models()

    def get_models(self) -> dict[str, Model]:
        """Return the models by name. During retraining, the previous version is still served."""
        with self._lock:
            if self._root:
                with suppress(ThimbleError, OSError):
                    params = read_yaml(self._root / paths.PARAMS_FILE)
                    names = require_mapping(params.get("models"), "models")
                    self.files = {name: self._root / paths.get_model_path(name) for name in names}
            for name, path in self.files.items():
                try:
                    if get_file_signature(path) not in ((), self._signatures.get(name)):
                        self._load_model(name, path)
                except (ThimbleError, OSError) as error:
                    logger.error(error)
            self._models = {name: self._models[name] for name in self.files if name in self._models}
            self._signatures = {name: self._signatures.get(name, ()) for name in self.files}
            return dict(self._models)

    def get_model(self, name: str | None) -> Model:
        """Return the model of that name, or by default the last one in params.yaml."""
        if not (models := self.get_models()):
            raise ThimbleError("there is no trained model yet; run `dvc repro`")
        if name and name not in models:
            raise ThimbleError(f"there is no model {name!r}, only {', '.join(models)}")
        return models[name or list(models)[-1]]

    def _load_model(self, name: str, path: Path) -> None:
        self._signatures[name] = get_file_signature(path)
        model = load(path)
        model.predict(Image.linear_gradient("L"))  # warm-up, since the first call waits for imports
        self._models[name] = model
