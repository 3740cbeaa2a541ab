// Calls to the public API, and the same calls as curl commands.

import { h } from "./dom.js";

const dialog = document.querySelector("dialog");
let keyAnswer;

/** Resolves to whether a key was given. Requests that fail together share one question. */
function askForKey(reason) {
  keyAnswer ??= new Promise((resolve) => {
    const input = document.getElementById("key");
    document.getElementById("key-reason").textContent = reason;
    dialog.returnValue = input.value = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.apiKey = input.value;
      keyAnswer = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return keyAnswer;
}

/** A relative address with encoded ids, as in path`users/${id}/ratings`. */
export const path = (parts, ...ids) => String.raw({ raw: parts }, ...ids.map(encodeURIComponent));
export const query = (pairs) => `?${new URLSearchParams(pairs)}`;

/** `body` is a File, or goes as JSON. */
export async function call(method, address, body) {
  const isFile = body instanceof File;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  if (sessionStorage.apiKey) headers["X-API-Key"] = sessionStorage.apiKey;
  const reply = await fetch(address, { method, headers, body: isFile ? body : JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("The server does not answer.")));
  const content = reply.status === 204 ? null : await reply.json();
  if (reply.ok) return content;
  const needsKey = reply.status === 401 || (reply.status === 403 && sessionStorage.apiKey);
  if (needsKey && (await askForKey(content.detail))) return call(method, address, body);
  const places = content.errors.map(({ location, message }) => `${location}: ${message}`);
  throw Object.assign(new Error([content.detail, ...places].join("\n")), { status: reply.status });
}

export const get = (address) => call("GET", address);

export function curl(address, body) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const parts = [`curl ${quoted(new URL(address, location.href).href)}`];
  if (sessionStorage.apiKey) parts.push('-H "X-API-Key: $KEY"');
  if (body) parts.push("-H 'Content-Type: application/json'", `-d ${quoted(JSON.stringify(body))}`);
  return h("pre", parts.join(" \\\n  "));
}

/** Draws from `GET /model` now, and again whenever it changes, until the view is left. */
export async function followModel(signal, draw) {
  let drawn;
  while (!signal.aborted) {
    const model = await get("model").catch((error) => {
      if (!drawn || error.status === 401) throw error;
      return drawn === "down" ? null : reportError(error);
    });
    const minutes = (name, value) => (name === "age_seconds" ? Math.floor(value / 60) : value);
    const state = model ? JSON.stringify(model, minutes) : "down";
    if (drawn === "down" && model) document.getElementById("problem").hidden = true;
    if (state !== drawn && model) await draw(model);
    drawn = state;
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}
