// The chosen face: a close-up, its pose and its components' scores.

import { $, svg, write } from "./elements.js";
import { shaded } from "./overlay.js";

const MARGIN = 1.1;
const rows = $("#components");
const boxes = $("#close-up svg");
let pointed = null;

const probability = (score) => score?.toFixed(2) ?? "–";
const degrees = (angle) => (angle === undefined ? "–" : `${Math.round(angle)}°`.replace("-", "−"));

/** `face` is one of `faces`, or undefined if there are none. */
export function showFace(face, faces, picture, image) {
  const place = faces.length > 1 ? ` ${faces.indexOf(face) + 1} of ${faces.length}` : "";
  write($("#face-title"), `Face${place}`);
  $("#face").classList.toggle("empty", !face);
  $("#steps").hidden = faces.length < 2;
  write($("#score"), probability(face?.score));
  write($("#geometry"), probability(face?.geometry_score));
  for (const angle of ["yaw", "pitch", "roll"]) write($(`#${angle}`), degrees(face?.pose[angle]));
  write($("#view"), face?.view ?? "–");
  for (const row of rows.children) {
    const score = face?.components.find(({ name }) => name === row.dataset.name).score;
    row.style.setProperty("--score", score ?? 0);
    write(row.lastElementChild, probability(score));
  }
  if (face) drawCloseUp(face, picture, image);
}

function drawCloseUp({ box, components }, picture, image) {
  const side = MARGIN * Math.max(box.width, box.height);
  const [left, top] = [box.x + (box.width - side) / 2, box.y + (box.height - side) / 2];
  const canvas = $("#close-up canvas");
  const context = canvas.getContext("2d");
  const zoom = canvas.width / side;
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.drawImage(picture, -left * zoom, -top * zoom, image.width * zoom, image.height * zoom);

  boxes.setAttribute("viewBox", `${left} ${top} ${side} ${side}`);
  boxes.replaceChildren(
    ...components.map((part) => {
      const covered = part.score < 0.5 ? "covered" : ""; // told by dashes as well as by colour
      return shaded(svg("rect", { class: covered, ...part.box, rx: side / 60 }), part);
    }),
  );
  pointAt(pointed);
}

function pointAt(name) {
  pointed = name;
  for (const box of boxes.children) box.classList.toggle("pointed", box.dataset.name === name);
}

rows.onpointerover = ({ target }) => pointAt(target.closest("li")?.dataset.name);
rows.onmouseleave = () => pointAt(null); // unlike pointerleave, this outlasts a tap
