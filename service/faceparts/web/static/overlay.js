// Boxes, pose axes and components over the picture, in the image's own pixels.

import { svg } from "./elements.js";

// How large a face must be on screen to get each mark, which keeps a crowd legible.
const ROOM_FOR = { axes: 26, tag: 48, components: 72 };
const AXES = { ear: { x: 1 }, crown: { y: -1 }, nose: { z: 1 } };

export function drawOverlay(overlay, { width, height }, faces, chosen, choose) {
  overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
  const pixel = Math.max(width / overlay.clientWidth, height / overlay.clientHeight);
  const marks = faces.map((face) => {
    const { box } = face;
    const onScreen = Math.sqrt(box.width * box.height) / pixel;
    const outline = { ...box, rx: Math.min(4, onScreen / 10) * pixel };
    const group = svg(
      "g",
      { class: face === chosen ? "face chosen" : "face" },
      ["reach", "edge", "box"].map((name) => svg("rect", { class: name, ...outline })),
      onScreen >= ROOM_FOR.components && face.components.map((part) => dot(part, pixel)),
      onScreen >= ROOM_FOR.axes && axes(face),
      (onScreen >= ROOM_FOR.tag || face === chosen) && tag(face, pixel),
    );
    group.onpointerdown = () => choose(face); // no click could end on a mark that each frame replaces
    return group;
  });
  overlay.replaceChildren(...marks.reverse()); // the best on top
}

/** Gives `element` its component's name and score, from which the style sheet colours it. */
export function shaded(element, { name, score }) {
  element.dataset.name = name;
  element.style.setProperty("--score", score);
  return element;
}

function dot(component, pixel) {
  const { x: cx, y: cy } = component.center;
  return shaded(svg("circle", { cx, cy, r: 2.75 * pixel }), component);
}

/** With x right, y down and z toward the viewer, the head is turned by Rx(pitch)·Ry(−yaw)·Rz(roll). */
function axes({ box, pose }) {
  const rotation = new DOMMatrix()
    .rotateAxisAngle(1, 0, 0, pose.pitch)
    .rotateAxisAngle(0, 1, 0, -pose.yaw)
    .rotateAxisAngle(0, 0, 1, pose.roll);
  const [x1, y1] = [box.x + box.width / 2, box.y + box.height / 2];
  const length = 0.45 * Math.sqrt(box.width * box.height);
  return Object.entries(AXES).map(([name, direction]) => {
    const { x, y } = rotation.transformPoint(direction);
    return svg("line", { class: `axis ${name}`, x1, y1, x2: x1 + length * x, y2: y1 + length * y });
  });
}

function tag({ box, score }, pixel) {
  const [width, height, gap] = [38 * pixel, 18 * pixel, 4 * pixel];
  const x = box.x + box.width / 2;
  const y = Math.max(box.y - height - gap, 0);
  return [
    svg("rect", { class: "tag", x: x - width / 2, y, width, height, rx: gap }),
    svg("text", { x, y: y + height / 2, "font-size": 12 * pixel }, score.toFixed(2)),
  ];
}
