// The building blocks of every view.

import { useApi } from "./api.js";
import { count } from "./format.js";
import { query } from "./http.js";
import { apiKey, askForKey } from "./key.js";
import { html, useEffect, useId, useLayoutEffect, useRef, useState } from "./lib.js";
import { change, place } from "./router.js";

/** It also names the browser's tab, by `tab` where that should say more than the title. */
export function Heading({ title, tab = title, text, children }) {
  useLayoutEffect(() => void (document.title = `${tab} · Predilect`), [tab]);
  return html`
    <div class="line">
      <div><h1>${title}</h1><p class="muted">${text}</p></div>
      ${children}
    </div>`;
}

export const Card = ({ title, text, children }) => html`
  <section class="card">
    <div><h2>${title}</h2>${text && html`<p class="muted">${text}</p>`}</div>
    ${children}
  </section>`;

/** `of` has a `summary`, and a `verdict` that colours it. */
export const Verdict = ({ of }) => html`<p class="verdict ${of.verdict}">${of.summary}</p>`;

export const Rows = ({ ifNone, children }) =>
  children.length
    ? html`<ol class="rows">${children}</ol>`
    : html`<p class="muted">${ifNone}</p>`;

export function Refusal({ of: refusal }) {
  if (!refusal) return null;
  const isAboutKey = refusal.status === 401 || (refusal.status === 403 && apiKey.value);
  if (isAboutKey) {
    return html`
      <div class="notice line">
        <p>${refusal.status === 401 ? "This needs a key." : refusal.message}</p>
        <button onClick=${() => askForKey(refusal.status === 403)}>Enter a key</button>
      </div>`;
  }
  return html`<p class="notice bad" role="alert">${refusal.message}</p>`;
}

/** Draws a reply of `useApi` with its child, which is a function of the data. */
export function Loaded({ reply: { data, refusal, isStale }, children: draw }) {
  if (refusal) return html`<${Refusal} of=${refusal} />`;
  if (!data) return html`<p class="muted">Loading…</p>`;
  return html`
    <div class="stack" aria-busy=${Boolean(isStale)}>
      ${data.warnings?.map((warning) => html`<p class="notice">${warning}</p>`)}
      ${draw(data)}
    </div>`;
}

export function Code({ text }) {
  const code = useRef();
  const [copied, setCopied] = useState(null);

  async function copy() {
    getSelection().selectAllChildren(code.current);
    // Browsers offer the clipboard only over HTTPS and on localhost.
    await (navigator.clipboard ? navigator.clipboard.writeText(text) : document.execCommand("copy"));
    setCopied(text);
  }
  return html`
    <div class="code">
      <button type="button" onClick=${copy}>${copied === text ? "Copied" : "Copy"}</button>
      <pre ref=${code}>${text}</pre>
    </div>`;
}

export function Curl({ address, body }) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const lines = [`curl ${quoted(new URL(address, location.href).href)}`];
  if (apiKey.use()) lines.push('-H "X-API-Key: $PREDILECT_KEY"');
  if (body) lines.push("-H 'Content-Type: application/json'", `-d ${quoted(JSON.stringify(body))}`);
  return html`<${Code} text=${lines.join(" \\\n  ")} />`;
}

/** A button that keeps the keyboard's focus while it is off, as a disabled one would not. */
export const Button = ({ isOff, onClick, children, ...attributes }) => html`
  <button type="button" aria-disabled=${Boolean(isOff)} onClick=${isOff ? null : onClick}
    ...${attributes}>${children}</button>`;

/** Pages by `offset` in the address. */
export function Pager({ total, size }) {
  const { params } = place.use();
  const offset = Number(params.offset ?? 0);
  const turnTo = (start) => (event) => {
    const card = event.target.closest(".card");
    if (card.getBoundingClientRect().top < 0) card.scrollIntoView();
    change({ ...params, offset: Math.max(start, 0) });
  };
  const end = Math.min(offset + size, total);
  return (offset > 0 || total > size) && html`
    <div class="line pager">
      <p class="muted">${count(Math.min(offset + 1, end))} to ${count(end)} of ${count(total)}</p>
      <${Button} isOff=${offset <= 0} onClick=${turnTo(offset - size)}>Previous<//>
      <${Button} isOff=${end >= total} onClick=${turnTo(offset + size)}>Next<//>
    </div>`;
}

/** A form whose fields are the view's address. */
export function AddressForm({ children }) {
  const form = useRef();
  const { params } = place.use();
  useLayoutEffect(() => {
    for (const field of form.current.querySelectorAll("[name]")) field.value = params[field.name] ?? "";
  }, [params]);

  function onSubmit(event) {
    event.preventDefault();
    change(Object.fromEntries(new FormData(event.target)));
  }
  return html`<form class="stack" ref=${form} onSubmit=${onSubmit}>${children}</form>`;
}

export function Field({ label, suggestions, ...attributes }) {
  const listId = useId();
  return html`
    <label>
      ${label}
      <input autocomplete="off" autocapitalize="off" spellcheck=${false}
        list=${suggestions && listId} ...${attributes} />
    </label>
    ${suggestions && html`
      <datalist id=${listId}>${suggestions.map((value) => html`<option value=${value} />`)}</datalist>`}`;
}

/** `options` has pairs of a value and its text. */
export function Select({ label, options, ...attributes }) {
  const id = useId();
  return html`
    <div class="field">
      <label for=${id}>${label}</label>
      <select id=${id} ...${attributes}>
        ${options.map(([value, text]) => html`<option value=${value}>${text}</option>`)}
      </select>
    </div>`;
}

/** What is typed, once the typing has paused. */
export function useTyped() {
  const [typed, setTyped] = useState("");
  const [settled, setSettled] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setSettled(typed), 150);
    return () => clearTimeout(timer);
  }, [typed]);
  return [settled, (event) => setTyped(event.target.value)];
}

export function TagField({ label }) {
  const [q, onInput] = useTyped();
  const tags = useApi(`tags${query({ q, n: 20 })}`).data?.tags.map(({ tag }) => tag);
  return html`<${Field} label=${label} name="tag" suggestions=${tags ?? []} onInput=${onInput} />`;
}
