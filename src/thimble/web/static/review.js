// The label review page. A correction is shown only after the server has written it to corrections.csv.
import { $, cloneTemplate, fetchJson, setImageSource, showError } from "./common.js";

const PAGE_SIZE = 48, gallery = $("#gallery"), undoStack = [];
const FINDING_DESCRIPTIONS = {
  label: row => `${Math.round(100 * row.score)}% probability of a label error`,
  mistake: row => `The model predicts another class with ${Math.round(100 * row.score)}% confidence`,
  clash: row => `Label conflict: duplicate of ${row.other}, which has another label`,
  leak: row => `Data leakage: near-duplicate of ${row.other}, in train`,
  blank: () => "The image is blank",
  stranger: () => "Outlier: unlike the other images",
};
let review, saveQueue = Promise.resolve();
const getRows = () => review.lists[$("#list-select").value];

export async function loadReview() {
  review = await fetchJson("review");
  const { lists } = review, names = Object.keys(lists);
  const selectedName = [sessionStorage.list, ...names].find(name => lists[name]?.length) ?? names[0];
  $("#list-select").replaceChildren(...names.map(name => new Option(`${name} (${lists[name].length})`, name)));
  $("#list-select").value = selectedName;
  showList();
}

function showList() {
  sessionStorage.list = $("#list-select").value;
  $("#instructions").textContent = (review.has_audit ? "" : "Run thimble audit to find likely label errors. ")
    + "Each correction is saved to corrections.csv immediately; dvc repro then applies it.";
  gallery.replaceChildren();
  showNextPage();
  gallery.firstChild?.focus({ preventScroll: true });
}

function showNextPage() {
  const cardCount = gallery.childElementCount;
  gallery.append(...getRows().slice(cardCount, cardCount + PAGE_SIZE).map(createCard));
  $("#show-more").hidden = gallery.childElementCount === getRows().length;
  renderCorrections();
}

function createCard(row) {
  const card = cloneTemplate("#sample-template"), labelSelect = $("select", card);
  const submit = correction => submitCorrection(card, correction);
  card.row = row;
  setImageSource($("img", card), `pictures/${row.id}`);
  $("a", card).href = `pictures/${row.id}?side=4096`;
  $(".label", card).textContent = row.label;
  $(".badge", card).textContent = row.finding;
  $(".path", card).textContent = `${row.path} · ${row.split}`;
  $(".reason", card).textContent = FINDING_DESCRIPTIONS[row.finding]?.(row) ?? "";
  Object.assign($(".accept", card), {
    textContent: `Relabel as ${row.suggested}`,
    hidden: !row.suggested,
    onclick: () => row.suggested && submit({ label: row.suggested }),
  });
  $(".keep", card).onclick = () => submit({});
  $(".drop", card).onclick = () => submit({ drop: true });
  labelSelect.append(...review.classes.map(name => new Option(name, name)));
  labelSelect.onchange = () => {
    if (labelSelect.value) submit({ label: labelSelect.value });
    labelSelect.value = "";
  };
  return card;
}

function renderCorrections() {
  for (const card of gallery.children) {
    const correction = review.choices[card.row.id];
    const isRelabeled = correction?.label && correction.label !== card.row.label;
    $(".review-status", card).textContent =
      !correction ? "" : correction.drop ? "Dropped" : isRelabeled ? `Relabeled as ${correction.label}` : "Kept";
    card.classList.toggle("reviewed", Boolean(correction));
    card.classList.toggle("dropped", Boolean(correction?.drop));
  }
  const reviewedCount = getRows().filter(row => review.choices[row.id]).length;
  $("#progress").textContent = `${reviewedCount} of ${getRows().length} reviewed`;
  $("#undo").disabled = !undoStack.length;
}

// Run tasks sequentially, so that rapid key presses are saved and undone in order.
function enqueueTask(task) {
  saveQueue = saveQueue.then(task).then(() => showError(""), error => showError(error.message)).then(renderCorrections);
}

async function saveCorrection(id, correction) {
  const putOptions = { method: "PUT", headers: { "Content-Type": "application/json" }, body: JSON.stringify(correction) };
  review.choices[id] = await fetchJson(`corrections/${id}`, correction ? putOptions : { method: "DELETE" });
}

function submitCorrection(card, correction) {
  moveFocus(card, 1);
  enqueueTask(async () => {
    const previous = review.choices[card.row.id];
    await saveCorrection(card.row.id, correction);
    undoStack.push({ id: card.row.id, previous });
  });
}

function undoCorrection() {
  enqueueTask(async () => {
    if (!undoStack.length) return;
    const { id, previous } = undoStack.at(-1);
    await saveCorrection(id, previous);
    undoStack.pop();
    [...gallery.children].find(card => card.row.id === id)?.focus();
  });
}

function moveFocus(card, offset) {
  const index = [...gallery.children].indexOf(card) + offset;
  if (index >= gallery.childElementCount) showNextPage();
  (gallery.children[index] ?? card).focus({ preventScroll: matchMedia("(pointer: coarse)").matches });
}

addEventListener("keydown", event => {
  if ($("#review").hidden || event.target.matches("select") || event.altKey) return;
  const card = event.target.closest(".sample") ?? gallery.firstChild;
  const columnCount = getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
  const actions = event.ctrlKey || event.metaKey ? { z: undoCorrection } : card && {
    u: undoCorrection,
    k: () => $(".keep", card).click(),
    a: () => $(".accept", card).click(),
    d: () => $(".drop", card).click(),
    r: () => ($("select", card).focus(), $("select", card).showPicker?.()),
    arrowleft: () => moveFocus(card, -1),
    arrowright: () => moveFocus(card, 1),
    arrowup: () => moveFocus(card, -columnCount),
    arrowdown: () => moveFocus(card, columnCount),
  };
  const action = actions?.[event.key.toLowerCase()];
  if (action) event.preventDefault(), action();
});
$("#list-select").onchange = showList;
$("#undo").onclick = undoCorrection;
$("#show-more").onclick = showNextPage;
