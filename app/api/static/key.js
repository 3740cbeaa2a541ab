// The API key: asking for one, checking it, and keeping it in this tab.

import { send } from "./http.js";
import { Shared, html, useLayoutEffect, useRef, useState } from "./lib.js";

const CHECK_MS = 10_000;

export const apiKey = new Shared(sessionStorage.apiKey);
const question = new Shared(null);

/** Resolves to whether a new key was accepted. Requests that fail together share one question. */
export function askForKey(needsFullKey = false) {
  if (!question.value) question.set({ needsFullKey, ...Promise.withResolvers() });
  return question.value.promise;
}

/** Why the server does not take this key, or null if it does. */
async function objectionTo(key, needsFullKey) {
  // Both only read, but a history needs the same key as a write.
  const address = needsFullKey ? "users/anyone/ratings?n=1" : "tags?n=1";
  try {
    await send({ address, signal: AbortSignal.timeout(CHECK_MS) }, key);
    return null;
  } catch (failure) {
    if (failure.mayPass) return `It could not be checked. ${failure.message}`;
    return failure.status === 403 ? "Not accepted here: that key may only read." : "Not accepted.";
  }
}

function forgetKey() {
  delete sessionStorage.apiKey;
  location.reload(); // which also drops all that was read with it
}

export function KeyDialog() {
  const asked = question.use();
  return asked && html`<${Dialog} ...${asked} />`;
}

function Dialog({ needsFullKey, resolve }) {
  const dialog = useRef();
  const [objection, setObjection] = useState(null);
  useLayoutEffect(() => dialog.current.showModal(), []);

  async function onSubmit(event) {
    event.preventDefault();
    const key = event.target.elements.key.value.trim();
    const found = await objectionTo(key, needsFullKey);
    setObjection(found);
    if (found) return;
    sessionStorage.apiKey = key;
    apiKey.set(key);
    dialog.current?.close("accepted");
  }

  function onClose(event) {
    question.set(null);
    resolve(event.target.returnValue === "accepted");
  }

  const reason = needsFullKey
    ? "Your key may only read. This needs one of PREDILECT_API_KEYS."
    : "Enter one of the server's PREDILECT_API_KEYS or PREDILECT_READ_KEYS.";
  return html`
    <dialog ref=${dialog} aria-labelledby="key-title" onClose=${onClose}>
      <form class="stack" onSubmit=${onSubmit}>
        <h2 id="key-title">${apiKey.value ? "Change the key" : "This needs a key"}</h2>
        <p class="muted">${reason} It is kept in this tab only.</p>
        <label>
          Key
          <input name="key" type="password" autocomplete="off" pattern="[ -~]+" required
            onInput=${() => setObjection(null)} />
        </label>
        ${objection && html`
          <p class="notice bad" role="alert">
            ${objection} ${apiKey.value && "The key that you had is still in use."}
          </p>`}
        <div class="buttons">
          <button class="primary">Continue</button>
          <button type="button" onClick=${() => dialog.current.close()}>Cancel</button>
          ${apiKey.value && html`<button type="button" onClick=${forgetKey}>Forget the key</button>`}
        </div>
      </form>
    </dialog>`;
}
