// Image input from drawing, files and the camera. Each passes `onImage` a function that returns a file.
import { $, createElement, showError } from "./common.js";

const FRAME_INTERVAL_MS = 150;
const canvas = $("#canvas"), video = $("#video"), context = canvas.getContext("2d");
const encodeCanvas = (source, mimeType) => new Promise(resolve => source.toBlob(resolve, mimeType));
let onImage, maxBytes, isDrawing = false, inputVersion = 0;

function resetInput() {
  inputVersion++;
  video.srcObject?.getTracks().forEach(track => track.stop());
  Object.assign(video, { srcObject: null, hidden: true });
  $("#camera").textContent = "Camera";
  Object.assign(context, { fillStyle: "#fff", lineWidth: 20, lineCap: "round", lineJoin: "round" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  $("#hint").hidden = true;
  isDrawing = false;
}

function startStroke(startEvent) {
  if (!isDrawing) resetInput();
  isDrawing = true;
  const getPoint = event =>
    [event.offsetX, event.offsetY].map(offset => (offset * canvas.width) / canvas.clientWidth);
  const encodeDrawing = () => encodeCanvas(canvas, "image/png");
  let lastPoint = getPoint(startEvent);
  canvas.setPointerCapture(startEvent.pointerId);
  canvas.onpointermove = event => {
    context.beginPath();
    context.moveTo(...lastPoint);
    context.lineTo(...(lastPoint = getPoint(event)));
    context.stroke();
    onImage(encodeDrawing, { drawn: true });
  };
  canvas.onpointerup = canvas.onpointercancel = () => {
    canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
    onImage(encodeDrawing, { drawn: true, explain: true });
  };
  canvas.onpointermove(startEvent);
}

async function openFile(file) {
  resetInput();
  if (file.size > maxBytes) return showError(`${file.name} is over ${maxBytes >> 20} MiB; choose a smaller file.`);
  onImage(() => file, { explain: true });
  // A format that the browser cannot decode, such as HEIC, gets no preview.
  const version = inputVersion, bitmap = await createImageBitmap(file).catch(() => null);
  if (!bitmap || version !== inputVersion) return;
  const scale = canvas.width / Math.max(bitmap.width, bitmap.height);
  const [width, height] = [bitmap.width * scale, bitmap.height * scale];
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
}

function showFileList(files) {
  const buttons = [...files].map(file => createElement("button", {
    textContent: file.name,
    onclick() {
      for (const button of buttons) button.ariaCurrent = button === this ? "true" : null;
      openFile(file);
    },
  }));
  if (!buttons.length) return;
  location.hash = "try";
  $("#file-list").replaceChildren(...buttons);
  buttons[0].click();
}

function captureFrame() {
  const frame = createElement("canvas", { width: video.videoWidth, height: video.videoHeight });
  frame.getContext("2d").drawImage(video, 0, 0);
  return encodeCanvas(frame, "image/jpeg");
}

async function handleCameraClick() {
  if (video.srcObject) return openFile(await captureFrame());
  // Live video needs a secure context, such as localhost.
  if (!navigator.mediaDevices) return $("#capture-input").click();
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
  resetInput();
  Object.assign(video, { srcObject: stream, hidden: false });
  $("#camera").textContent = "Capture";
  await video.play();
  while (video.srcObject === stream) {
    onImage(captureFrame, {});
    await new Promise(resolve => setTimeout(resolve, FRAME_INTERVAL_MS));
  }
}

export function initInput(imageCallback, maxUploadBytes) {
  [onImage, maxBytes] = [imageCallback, maxUploadBytes];
  canvas.onpointerdown = startStroke;
  $("#clear").onclick = () => {
    resetInput();
    $("#hint").hidden = false;
    $("#file-list").replaceChildren();
    onImage(null, {});
  };
  $("#choose-files").onclick = () => $("#file-input").click();
  $("#camera").onclick = handleCameraClick;
  $("#file-input").onchange = $("#capture-input").onchange = ({ target }) => {
    showFileList(target.files);
    target.value = "";
  };
  addEventListener("paste", event => showFileList(event.clipboardData.files));
  addEventListener("dragover", event => event.preventDefault());
  addEventListener("drop", event => {
    event.preventDefault();
    showFileList(event.dataTransfer.files);
  });
}
