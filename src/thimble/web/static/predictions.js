// One card per model: its prediction, preprocessed input, occlusion map and nearest neighbors.
import { $, cloneTemplate, createElement, fetchJson, setImageSource, showError } from "./common.js";

const EXPLAIN_DEBOUNCE_MS = 250;
let hasData, modelNames, cards = new Map(), latestRequest, isBusy = false;

export function initPredictions(state) {
  hasData = state.has_data;
  resetCards(Object.keys(state.models));
}

function resetCards(names) {
  modelNames = names;
  cards = new Map(names.map(name => [name, cloneTemplate("#prediction-template")]));
  for (const [name, card] of cards) $(".model", card).textContent = name;
  const placeholder = createElement("p", { textContent: "No model is trained yet. Run dvc repro." });
  $("#predictions").replaceChildren(...(cards.size ? cards.values() : [placeholder]));
}

// At most one request is in flight, and the next is always for the latest image.
// `getFile` returns the image file or a promise of it; null clears the cards.
export async function showPredictions(getFile, { drawn = false, explain = false }) {
  latestRequest = { getFile, drawn, explain };
  showError("");
  if (!getFile) resetCards(modelNames);
  if (isBusy) return;
  isBusy = true;
  for (let request; request !== latestRequest; ) {
    await processRequest((request = latestRequest)).catch(error => {
      resetCards(modelNames);
      showError(error.message);
    });
  }
  isBusy = false;
}

async function processRequest(request) {
  const file = await request.getFile?.();
  if (!file) return;
  const body = new FormData();
  body.append("file", file);
  const postImage = (route, query) =>
    fetchJson(`${route}?${new URLSearchParams({ drawn: request.drawn, ...query })}`, { method: "POST", body });
  const predictions = await postImage("try");
  if (!latestRequest.getFile) return;
  const names = predictions.map(prediction => prediction.model);
  if (String(names) !== String(modelNames)) resetCards(names);
  for (const prediction of predictions) renderPrediction(cards.get(prediction.model), prediction);
  if (request.explain) {
    showExplanations(predictions.filter(({ blank }) => !blank), postImage, () => request === latestRequest);
  }
}

function renderPrediction(card, prediction) {
  $(".label", card).textContent = prediction.blank ? "Blank" : prediction.label;
  $(".badge", card).hidden = $(".ood-warning", card).hidden = prediction.blank || !prediction.unknown;
  $(".bars", card).replaceChildren(...prediction.top.flatMap(({ label, confidence }) => {
    const percentage = `${(100 * confidence).toFixed(1)}%`, bar = createElement("span", { className: "bar" });
    bar.style.setProperty("--confidence", percentage);
    return [createElement("span", { textContent: label }), bar, createElement("span", { textContent: percentage })];
  }));
  for (const image of card.querySelectorAll(".model-input")) setImageSource(image, prediction.seen);
  $(".previews", card).hidden = false;
  $(".heatmap", card).hidden = $(".neighbors", card).hidden = true;
}

async function showExplanations(predictions, postImage, isLatest) {
  await new Promise(resolve => setTimeout(resolve, EXPLAIN_DEBOUNCE_MS)); // another stroke may follow
  for (const [route, render] of [["why", renderHeatmap], ...(hasData ? [["nearest", renderNeighbors]] : [])]) {
    for (const { model } of predictions) {
      // Ignore errors: if the data set is unavailable, the prediction is shown without neighbors.
      const result = isLatest() && (await postImage(route, { model }).catch(() => null));
      if (result?.length && isLatest()) render(cards.get(model), result);
    }
  }
}

function renderHeatmap(card, rows) {
  const pixels = rows.flat().flatMap(saliency => [255, 170 * (1 - saliency), 0, 210 * saliency]);
  const canvas = $(".heatmap", card);
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), rows.length), 0, 0);
  canvas.hidden = false;
}

function renderNeighbors(card, samples) {
  $(".neighbors div", card).replaceChildren(...samples.map(({ id, label, path }) => createElement(
    "figure",
    { title: path },
    setImageSource(createElement("img", { alt: "" }), `pictures/${id}?side=200`),
    createElement("figcaption", { textContent: label }),
  )));
  $(".neighbors", card).hidden = false;
}
