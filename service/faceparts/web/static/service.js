// Calls to the service. Every error's message is fit to show.

import { address } from "./command.js";
import { askForKey, key } from "./key.js";

const RETRIES = 3;

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** The response to a GET, or with `body` a POST. Asks for a key, and waits for a busy service. */
export async function call(path, { query, body, signal } = {}) {
  for (let retries = 0; ;) {
    const response = await fetch(address(path, query), {
      method: body ? "POST" : "GET",
      headers: key ? { Authorization: `Bearer ${key}` } : {},
      body,
      signal,
    }).catch(() => {
      const orFile = body ? ", and that the file is readable and within its size limit" : "";
      throw new Error(`The service did not answer. Check that it is running${orFile}.`);
    });
    if (response.ok) return response;
    if (response.status === 401) {
      await askForKey();
    } else if (response.status === 503 && retries++ < RETRIES) {
      await pause(Number(response.headers.get("Retry-After")) || 1);
    } else {
      const problem = await response.json().catch(() => null); // a proxy's errors are not JSON
      throw new Error(problem?.detail ?? `The service answered with HTTP ${response.status}.`);
    }
  }
}

export const callForJson = async (path, options) => (await call(path, options)).json();

/** A subprotocol's name allows fewer characters than a key may have. */
const asToken = (text) => text.replace(/\W/g, (sign) => `%${sign.charCodeAt(0).toString(16)}`);

/** A WebSocket at `/track`, which answers each image with its faces. */
export class Tracker {
  #socket;
  #waiting;
  #failure;

  static async open(query) {
    const tracker = new Tracker(query);
    await tracker.#next();
    return tracker;
  }

  constructor(query) {
    const url = address("track", query);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url, key ? ["bearer", asToken(key)] : []);
    this.#socket.onopen = () => this.#waiting.resolve();
    this.#socket.onmessage = ({ data }) => {
      const line = JSON.parse(data);
      if (line.status) this.#fail(line.detail);
      else this.#waiting.resolve(line);
    };
    this.#socket.onclose = () =>
      this.#fail(
        "The connection for video closed. Check that the service is running and not busy, " +
          "and that any proxy before it passes WebSockets on.",
      );
  }

  answer(image) {
    if (!this.#failure) this.#socket.send(image);
    return this.#next();
  }

  close() {
    this.#socket.close();
  }

  #next() {
    return new Promise((resolve, reject) => {
      this.#waiting = { resolve, reject };
      if (this.#failure) reject(this.#failure);
    });
  }

  #fail(reason) {
    this.#failure ??= new Error(reason);
    this.#waiting.reject(this.#failure);
  }
}
