// Calls the public API. Paths are relative, so a proxy may serve all this under a prefix.

import { askForKey, storedKey } from "./key.js";
import { rewordedRefusal } from "./wording.js";

/** A failure whose message is written for the user. `status` is the server's, or 0 for none. */
export class Problem extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
    this.isOutage = [0, 502, 503].includes(status);
  }
}

/** It has the event `back`, at the first answer after an outage. */
export const server = new EventTarget();
let isAway = false;

const pathUnder =
  (root) =>
  (...segments) => {
    // Browsers resolve these even when they are escaped, and would call another route.
    const dots = segments.find((segment) => segment === "." || segment === "..");
    if (dots) throw new Problem(`The name “${dots}” cannot be part of a web address.`);
    return [root, ...segments.map(encodeURIComponent)].join("/");
  };

/** `sessionPath("headline", "arms", "b")`. */
export const sessionPath = pathUnder("v1/sessions");
export const studyPath = pathUnder("v1/studies");

/** A PUT that must make something new. The API takes the same body twice without a word. */
export async function createNew(path, noun, options) {
  const status = await call("PUT", path, { ...options, read: (answer) => answer.status }).catch(
    (problem) => (problem.status === 409 ? 409 : Promise.reject(problem)),
  );
  if (status !== 201) throw new Problem(`Name: a ${noun} has this name already; choose another.`);
}

/** Files, and the fields beside them. The API reads whatever else is not text as JSON. */
export function formOf(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    const isKept = typeof value === "string" || value instanceof File;
    if (value !== undefined) form.append(name, isKept ? value : JSON.stringify(value));
  }
  return form;
}

/** A request's body for `call`: its fields as JSON, or in a form if a `file` is its pool. */
export const bodyWithPool = (fields, file) =>
  file ? { form: formOf({ ...fields, arms: file }) } : { json: fields };

/**
 * The answer as JSON, or as `read(response)` gives it. The body is `json`, or a `form`.
 * `timeout` is in milliseconds, and does not run while a key is asked for. `labels` are the page's
 * own for the fields that a refusal may name.
 */
export async function call(method, path, options = {}) {
  for (;;) {
    const key = storedKey();
    try {
      return await send(method, path, key, options);
    } catch (error) {
      const needsKey = error.status === 401 || (error.status === 403 && key);
      if (!needsKey) throw error;
      // Another request may have been given a new key meanwhile.
      if (key === storedKey() || !storedKey()) await askForKey(complaintAbout(key, error.status));
    }
  }
}

function complaintAbout(key, status) {
  if (status === 403) return "That is the client key. The dashboard needs the admin key.";
  return key ? "The server did not accept that key." : "";
}

const readJson = (response) => (response.status === 204 ? null : response.json());

/** A `read` for `call` that gives a blob, and tells `onProgress` how many bytes have come. */
export function readBlob(onProgress) {
  let bytes = 0;
  const transform = (chunk, next) => {
    onProgress((bytes += chunk.length));
    next.enqueue(chunk);
  };
  return (response) =>
    new Response(response.body.pipeThrough(new TransformStream({ transform }))).blob();
}

async function send(method, path, key, options) {
  const { json, form, accept, read = readJson, signal, timeout, labels } = options;
  const headers = accept ? { Accept: accept } : {};
  // A header holds bytes, and the server compares the key's UTF-8.
  if (key)
    headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  if (json) headers["Content-Type"] = "application/json";
  const body = json ? JSON.stringify(json) : form;
  const limits = [signal, timeout && AbortSignal.timeout(timeout)].filter(Boolean);
  let response;
  try {
    response = await fetch(path, { method, headers, body, signal: AbortSignal.any(limits) });
    if (isAway && response.ok) server.dispatchEvent(new Event("back"));
    isAway = response.status >= 502;
    if (response.ok) return await read(response);
  } catch (error) {
    if (signal?.aborted) throw error;
    // A browser gives the same error for a file that was saved again since it was chosen.
    const advice = form ? ", or the file has changed and must be chosen again" : "";
    isAway = true;
    throw new Problem(`The server cannot be reached${advice}.`, 0);
  }
  // A proxy's errors are not problem details.
  const details = await response.json().catch(() => null);
  const detail = details?.detail ?? `The server answered ${response.status}.`;
  const problem = new Problem(rewordedRefusal(detail, labels), response.status);
  throw Object.assign(problem, { questions: details?.questions });
}
