import { $, fetchJson, showError } from "./common.js";
import { initInput } from "./input.js";
import { loadReview } from "./review.js";
import { initPredictions, showPredictions } from "./predictions.js";

addEventListener("unhandledrejection", event => showError(event.reason.message));
const state = await fetchJson("state");

function showCurrentPage() {
  const page = location.hash === "#review" && state.has_data ? "review" : "try";
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== page;
  for (const link of $("nav").children) link.ariaCurrent = link.hash === `#${page}` ? "page" : null;
  showError("");
  if (page === "review") loadReview();
}

$("nav [href='#review']").hidden = !state.has_data;
initPredictions(state);
initInput(showPredictions, state.most_bytes);
addEventListener("hashchange", showCurrentPage);
showCurrentPage();
