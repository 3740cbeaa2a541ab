// A file on its way in: previewed first, and stored only when that is confirmed.
//
// `upload` goes on while other views are shown. Its `stage` is "reading", then "previewed" or
// "refused", then "storing", and then "stored" or "broken". After a reload it is "left".

import { call, reloadAll, untilAnswered } from "../api.js";
import { counted } from "../format.js";
import { query } from "../http.js";
import { Shared, html } from "../lib.js";

const LOAD_AGAIN = "Part of it may be stored. Load it again to finish: repeated rows are harmless.";

const interrupted = sessionStorage.importing;
delete sessionStorage.importing;
export const upload = new Shared(interrupted ? { stage: "left", file: { name: interrupted } } : null);

let reading = new AbortController();

function sendFile(file, { kind, ...options }, signal) {
  return call({ method: "POST", address: `import/${kind}${query(options)}`, body: file, signal });
}

/** Without a `kind` in the options, it takes the one that the server proposes. */
export async function preview(file, given = {}) {
  cancel();
  const { signal } = reading;
  const options = { kind: "ratings", ...given };
  upload.set({ stage: "reading", file, options });
  try {
    await untilAnswered({ address: "health" }, signal); // a large file is sent only once
    const summary = await sendFile(file, { ...options, dry_run: true }, signal);
    upload.set({ stage: "previewed", file, options, summary });
  } catch (failure) {
    if (signal.aborted) return;
    const proposed = failure.fixes.find((fix) => fix.option === "kind");
    if (proposed && !given.kind) return preview(file, { kind: proposed.choices[0] });
    upload.set({ stage: "refused", file, options, failure });
  }
}

export async function store() {
  const { stage, file, options } = upload.value;
  if (stage !== "previewed") return;
  upload.set({ stage: "storing", file, options });
  sessionStorage.importing = file.name;
  let outcome;
  try {
    outcome = { stage: "stored", summary: await sendFile(file, options) };
  } catch (failure) {
    outcome = { stage: failure.mayPass ? "broken" : "refused", failure };
  }
  // Leaving the page breaks the request off too, and then the next page should say so.
  if (outcome.stage === "broken") setTimeout(() => delete sessionStorage.importing, 1000);
  else delete sessionStorage.importing;
  upload.set({ file, options, ...outcome });
  reloadAll();
}

export function cancel() {
  reading.abort();
  reading = new AbortController();
  upload.set(null);
}

/** The kind of notice and its text, once an import has begun. */
export function outcomeOf({ stage, file, summary, failure }) {
  switch (stage) {
    case "storing":
      return ["", `Importing ${file.name}…`];
    case "stored":
      return ["", `Stored ${counted(summary.stored, summary.kind.slice(0, -1))} from ${file.name}.`];
    case "broken":
      return ["bad", `The import of ${file.name} broke off. ${failure.message} ${LOAD_AGAIN}`];
    case "left":
      return ["bad", `The page was left during the import of ${file.name}. ${LOAD_AGAIN}`];
    case "refused":
      return ["bad", `${file.name} was not imported. The overview says why.`];
    default:
      return null;
  }
}

/** For the views that do not show the import itself. */
export function ImportNotice() {
  const current = upload.use();
  const [kind, text] = (current && outcomeOf(current)) ?? [];
  return text && html`
    <div class="banner line ${kind}" role="status">
      <p>${text}</p>
      ${current.stage !== "storing" && html`<button class="small" onClick=${cancel}>Dismiss</button>`}
    </div>`;
}

addEventListener("beforeunload", (event) => {
  if (upload.value?.stage === "storing") event.preventDefault();
});
