// The page's controls, and what it is showing.

import { watch } from "./camera.js";
import { address, curl } from "./command.js";
import { $, html, write } from "./elements.js";
import { key } from "./key.js";
import { drawOverlay } from "./overlay.js";
import { showFace } from "./panel.js";
import { call, callForJson } from "./service.js";

const CAMERA = Symbol("camera");
const [stage, canvas, slider, modelList] = ["#stage", "#picture", "#threshold", "#model"].map($);
const INVITATION = $("#status").textContent;

let source = null; // a file, CAMERA or nothing
let work = new AbortController();
let reply = null; // {image, faces}, each face with an id
let chosenId = null;
let settledQuery = query(); // as last released, so that a drag does not restart the tracker often

function query() {
  const model = modelList.value;
  return { threshold: slider.valueAsNumber, ...(model === "default" ? {} : { model }) };
}

/** Drops whatever is under way, and shows `next`. */
async function show(next) {
  work.abort();
  const { signal } = (work = new AbortController());
  [source, reply, chosenId] = [next, null, null];
  stage.classList.remove("showing");
  document.body.classList.toggle("mirrored", source === CAMERA);
  write($("#camera"), source === CAMERA ? "Stop the camera" : "Start the camera");
  write($("#error"), "");
  write($("#source"), source?.name ?? "");
  render();
  if (!source) return;
  try {
    await listModels(); // settles the key before anything large is sent
    signal.throwIfAborted();
    await (source === CAMERA ? showCamera(signal) : showPhoto(source, signal));
  } catch (error) {
    if (signal.aborted) return;
    show(null);
    write($("#error"), next === CAMERA ? error.message : `${next.name}: ${error.message}`);
  }
}

/** Asks once, at the slider's lowest threshold: a higher one only drops faces from that reply. */
async function showPhoto(file, signal) {
  const preview = await call("preview", { body: file, signal });
  const picture = await createImageBitmap(await preview.blob());
  signal.throwIfAborted();
  paint(picture);

  const started = performance.now();
  const everything = { ...query(), threshold: slider.min };
  const { image, faces } = await callForJson("components", {
    query: everything,
    body: file,
    signal,
  });
  const took = Math.round(performance.now() - started);
  reply = { image, faces: faces.map((face, id) => ({ ...face, id })) };
  write($("#source"), `${file.name} · ${image.width} × ${image.height} · ${took} ms`);
  render();
}

async function showCamera(signal) {
  const times = [];
  for await (const { picture, ...frame } of watch($("video"), () => settledQuery, signal)) {
    signal.throwIfAborted();
    reply = frame;
    paint(picture);
    render();
    if (times.push(performance.now()) > 30) times.shift();
    const rate = (1000 * (times.length - 1)) / (times.at(-1) - times[0]);
    if (rate)
      write($("#source"), `Camera, mirrored · ${rate.toFixed(rate < 10 ? 1 : 0)} frames a second`);
  }
}

function paint(picture) {
  [canvas.width, canvas.height] = [picture.width, picture.height];
  canvas.getContext("2d").drawImage(picture, 0, 0);
  stage.style.setProperty("--shape", picture.width / picture.height);
  stage.classList.add("showing");
}

async function listModels() {
  const { models } = await callForJson("models");
  const selected = modelList.value;
  modelList.replaceChildren(...models.map(({ name }) => html("option", { value: name }, name)));
  modelList.value = models.some(({ name }) => name === selected) ? selected : "default";
  $("#models").hidden = models.length < 2;
  render();
}

function shown() {
  const lowest = source === CAMERA ? 0 : slider.valueAsNumber; // the tracker applies its own
  const faces = reply?.faces.filter(({ score }) => score >= lowest) ?? [];
  return { faces, chosen: faces.find(({ id }) => id === chosenId) ?? faces[0] };
}

function render() {
  const { faces, chosen } = shown();
  stage.setAttribute("aria-busy", Boolean(source && !reply));
  write($("#threshold-value"), slider.valueAsNumber.toFixed(2));
  write($("#status"), summary(faces));
  write($("#command"), command());
  if (reply) drawOverlay($("#overlay"), reply.image, faces, chosen, choose);
  else $("#overlay").replaceChildren();
  showFace(chosen, faces, canvas, reply?.image);
}

function summary(faces) {
  if (!source) return INVITATION;
  if (!reply) return source === CAMERA ? "Starting the camera…" : "Looking for faces…";
  const found = faces.length > 1 ? `${faces.length} faces` : faces.length ? "1 face" : "No face";
  const below = reply.faces.length - faces.length;
  return below ? `${found}, and ${below} below the threshold` : found;
}

function command() {
  const [path, file] =
    source === CAMERA ? ["track", "video.mp4"] : ["components", source?.name ?? "photo.jpg"];
  return curl(address(path, query()), { file, needsKey: Boolean(key) });
}

function choose(face) {
  chosenId = face.id;
  render();
}

function step(by) {
  const { faces, chosen } = shown();
  choose(faces.at((faces.indexOf(chosen) + by) % faces.length));
}

function copyCommand() {
  getSelection().selectAllChildren($("#command"));
  // Plain HTTP has no navigator.clipboard, and a service on a local network often has no HTTPS.
  write($("#copy"), document.execCommand("copy") ? "Copied" : "Selected");
  setTimeout(() => write($("#copy"), "Copy"), 1500);
}

$("#choose").onclick = $(".invitation").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  if (target.files.length) show(target.files[0]);
  target.value = ""; // or the same file could not be chosen again
};
$("#camera").onclick = () => show(source === CAMERA ? null : CAMERA);
$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#copy").onclick = copyCommand;
slider.oninput = render;
slider.onchange = () => (settledQuery = query());
modelList.onchange = () => {
  settledQuery = query();
  if (source === CAMERA) render();
  else show(source);
};

document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const [file] = event.dataTransfer.files;
  if (file) show(file);
  else write($("#error"), "That was a link or text. Save the photo, and drop the file.");
};
document.onpaste = ({ clipboardData: { files } }) => {
  if (files.length) show(files[0]);
};
document.onvisibilitychange = () => {
  if (document.hidden && source === CAMERA) show(null);
};

new ResizeObserver(render).observe(stage);
listModels().catch((error) => write($("#error"), error.message));
