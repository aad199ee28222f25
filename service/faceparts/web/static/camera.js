// The camera's frames, each with its faces.

import { Tracker, callForJson, pause } from "./service.js";

const LONGEST_SIDE = 640;
const FRAMES_A_SECOND = 30;
const REASONS = {
  NotAllowedError: "The camera is blocked. Allow it in the browser’s settings for this site.",
  NotFoundError: "No camera was found. Connect one, or choose a photo.",
  NotReadableError: "The camera did not start. Close any other program that uses it.",
};

/** Yields `{picture, image, faces}` until `signal` aborts. `currentQuery` is read at each frame. */
export async function* watch(video, currentQuery, signal) {
  const stream = await openCamera();
  const picture = document.createElement("canvas");
  const release = () => stream.getTracks().forEach((track) => track.stop());
  signal.addEventListener("abort", release); // at once, even while a slow reply is awaited
  let tracker, query;
  try {
    signal.throwIfAborted();
    video.srcObject = stream;
    await video.play();
    while (!signal.aborted) {
      if (!stream.active) throw new Error("The camera was disconnected.");
      if (query !== currentQuery()) {
        tracker?.close();
        tracker = await Tracker.open((query = currentQuery()));
      }
      const paced = pause(1 / FRAMES_A_SECOND);
      const jpeg = await capture(video, picture);
      const { faces } = await tracker.answer(jpeg);
      faces.sort((a, b) => a.id - b.id);
      const image = { width: picture.width, height: picture.height };
      yield { picture, image, faces: await withComponents(faces, jpeg, query, signal) };
      await paced;
    }
  } finally {
    tracker?.close();
    release();
  }
}

async function openCamera() {
  if (!navigator.mediaDevices) {
    throw new Error(
      "Browsers lend the camera only to pages on HTTPS or localhost. Use one of those.",
    );
  }
  try {
    return await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } });
  } catch (error) {
    throw new Error(REASONS[error.name] ?? `The camera did not start: ${error.message}`);
  }
}

function capture(video, canvas) {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(video.videoWidth, video.videoHeight));
  canvas.width = Math.round(scale * video.videoWidth);
  canvas.height = Math.round(scale * video.videoHeight);
  canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.85));
}

/** `/track` gives no components. Given its boxes, `/components` adds them without a search. */
async function withComponents(faces, jpeg, { model = "default" }, signal) {
  if (!faces.length) return faces;
  const boxes = faces.map(({ box }) => ["box", [box.x, box.y, box.width, box.height].join()]);
  const query = [["model", model], ...boxes];
  const reply = await callForJson("components", { query, body: jpeg, signal });
  return faces.map((face, index) => ({ ...reply.faces[index], ...face }));
}
