// The API key: asked for when the service wants one, and kept for as long as the tab is open.

import { $ } from "./elements.js";

const STORED_AS = "faceparts-key";
const prompt = $("#key-prompt");
const field = $("#key");

export let key = null;
try {
  key = sessionStorage.getItem(STORED_AS);
} catch {
  // Browsers that block storage throw. The key then lasts until the page is reloaded.
}

export async function askForKey() {
  if (!prompt.open) {
    $("#key-error").textContent = key ? "The service did not accept that key." : "";
    field.value = prompt.returnValue = "";
    prompt.showModal();
  }
  await new Promise((resolve) => prompt.addEventListener("close", resolve, { once: true }));
  if (!prompt.returnValue) {
    throw new Error("This service needs a key. Choose a photo or start the camera to enter one.");
  }
  key = field.value.trim();
  try {
    sessionStorage.setItem(STORED_AS, key);
  } catch {
    // As above.
  }
}
