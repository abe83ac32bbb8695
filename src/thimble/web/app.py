"""The HTTP routes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from thimble.data.corrections import Correction
from thimble.data.images.preprocess import read_image
from thimble.dataset import DataInfo, Images, encode_data_url
from thimble.errors import ThimbleError
from thimble.inference.inputs import InputImage
from thimble.inference.predict import iterate_predictions, raise_errors
from thimble.web.explain import compute_occlusion_map
from thimble.web.model_store import ModelStore
from thimble.web.sample_store import SampleStore
from thimble.web.security import MAX_REQUEST_BYTES, SecurityMiddleware

MAX_FILES_PER_REQUEST = 256


def create_app(
    models: ModelStore, samples: SampleStore | None, host: str, is_loopback: bool
) -> FastAPI:
    """Return the app. Without `samples`, the routes that expose project data respond with 404."""
    app = FastAPI(openapi_url=None)  # its documentation pages load scripts from a CDN
    app.middleware("http")(SecurityMiddleware(host, is_loopback))
    # One thread each bounds memory, and a slow explanation never delays a prediction.
    prediction_pool, explanation_pool = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def require_samples(sample_id: str | None = None) -> SampleStore:
        if samples is None or (sample_id and sample_id not in samples.get_snapshot().samples):
            raise HTTPException(404, "no such sample, or the project's images are not served")
        return samples

    @app.exception_handler(OSError)
    @app.exception_handler(ThimbleError)
    def handle_input_error(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        reasons = "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors())
        return JSONResponse({"detail": f"{reasons}. Images go in the multipart field `file`"}, 400)

    @app.post("/predict")
    async def predict_uploads(
        file: list[UploadFile], model: str | None = None, top: Annotated[int, Query(ge=1)] = 3
    ) -> Response:
        if len(file) > MAX_FILES_PER_REQUEST:
            raise HTTPException(413, f"send at most {MAX_FILES_PER_REQUEST} images per request")

        def run_task() -> list[dict[str, Any]]:
            selected = models.get_model(model)
            inputs = [InputImage(_read_upload(item, selected.info), item.filename) for item in file]
            predictions = raise_errors(iterate_predictions(selected, inputs))
            return [prediction.to_json(top) for prediction in predictions]

        return JSONResponse(await asyncio.wrap_future(prediction_pool.submit(run_task)))

    @app.post("/try")
    async def predict_with_all_models(file: UploadFile, drawn: bool = False) -> Response:
        def run_task() -> list[dict[str, Any]]:
            models.get_model(None)  # raises if there is no model
            images: dict[object, Images] = {}
            results = []
            for name, model in models.get_models().items():
                if (spec := model.info.input_spec) not in images:
                    images[spec] = _read_upload(file, model.info, drawn)
                inputs = [InputImage(images[spec], file.filename)]
                (prediction,) = raise_errors(iterate_predictions(model, inputs))
                preview = encode_data_url(prediction.image, 256)
                results.append(prediction.to_json(3) | {"model": name, "seen": preview})
            return results

        return JSONResponse(await asyncio.wrap_future(prediction_pool.submit(run_task)))

    @app.post("/why")
    async def explain_upload(
        file: UploadFile, model: str, drawn: bool = False
    ) -> list[list[float]]:
        def run_task() -> list[list[float]]:
            selected = models.get_model(model)
            image = _read_upload(file, selected.info, drawn)
            return compute_occlusion_map(selected.classifier, image)

        return await asyncio.wrap_future(explanation_pool.submit(run_task))

    @app.post("/nearest")
    async def find_nearest(
        file: UploadFile, model: str, drawn: bool = False
    ) -> list[dict[str, str]]:
        def run_task() -> list[dict[str, str]]:
            selected = models.get_model(model)
            image = _read_upload(file, selected.info, drawn)
            return require_samples().find_nearest_samples(selected, image)

        return await asyncio.wrap_future(explanation_pool.submit(run_task))

    @app.get("/state")
    def get_state() -> dict[str, Any]:
        return {
            "models": {name: model.info.input_spec for name, model in models.get_models().items()},
            "has_data": samples is not None,
            "most_bytes": MAX_REQUEST_BYTES,
        }

    @app.get("/pictures/{sample_id}")
    def get_image(sample_id: str, side: Annotated[int, Query(ge=16, le=4096)] = 640) -> Response:
        content, media_type = require_samples(sample_id).encode_image(sample_id, side)
        return Response(content, media_type=media_type)

    @app.get("/review")
    def get_review_state() -> dict[str, Any]:
        return require_samples().get_review_state(list(models.files))

    @app.put("/corrections/{sample_id}")
    def put_correction(sample_id: str, correction: Correction) -> Correction | None:
        return require_samples(sample_id).save_correction(sample_id, correction)

    @app.delete("/corrections/{sample_id}")
    def delete_correction(sample_id: str) -> Correction | None:
        return require_samples(sample_id).save_correction(sample_id, None)

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _read_upload(upload: UploadFile, info: DataInfo, is_drawn: bool = False) -> Images:
    upload.file.seek(0)
    image = read_image(Path(upload.filename or "the upload"), info.input_spec, upload.file)
    # The canvas is dark on light. Every framing other than `photo` inverts that itself.
    is_light_on_dark = info.input_spec.style == "photo" and max(info.mean) < 0.3
    return 255 - image if is_drawn and is_light_on_dark else image
