"""Looking up a bundled recipe's model params by name."""

from typing import Any

from thimble.core import paths
from thimble.core.config import read_yaml
from thimble.core.log import logger
from thimble.dataset import Dataset
from thimble.errors import ThimbleError, find_closest_match


def read_recipe_model(name: str, dataset: Dataset) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return the model name, model params and hardware params of `RECIPE` or `RECIPE/MODEL`.

    Without a model name, it takes the recipe's last model, as `thimble serve` does.
    """
    recipe_name, _, model_name = name.partition("/")
    recipe = read_yaml(paths.find_recipe(recipe_name, "model_params"))
    models = recipe["models"]
    if not model_name and len(models) > 1:
        logger.info(f"using {name}/{list(models)[-1]}, the last of {', '.join(models)}")
    if (model_name := model_name or list(models)[-1]) not in models:
        raise ThimbleError(
            f"the recipe {recipe_name} has no model {model_name!r}; did you mean "
            f"{recipe_name}/{find_closest_match(model_name, models)}?"
        )
    # `size: auto` gives 32 pixels, at which a pretrained backbone silently loses most accuracy.
    spec, size = dataset.info.input_spec, recipe["data"].get("size", "auto")
    is_auto = dataset.report.get("settings", {}).get("size") == "auto"
    if is_auto and size not in ("auto", max(spec.height, spec.width)):
        raise ThimbleError(
            f"the recipe {recipe_name} expects size={size}, and the data set has "
            f"{spec.height}x{spec.width} pixels from size=auto; call load_dataset(source, "
            f"size={size}, color={recipe['data'].get('color', 'auto')!r}), or with another "
            "explicit size"
        )
    return model_name, models[model_name], recipe["hardware"]
