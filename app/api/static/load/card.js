// "Load data": choosing a file, seeing how it is read, and confirming.

import { count, counted, dateOf, valueText } from "../format.js";
import { html, useState } from "../lib.js";
import { Card, Field, Select } from "../parts.js";
import { Fixes } from "./fixes.js";
import { cancel, outcomeOf, preview, store, upload } from "./upload.js";

const KINDS = [["ratings", "Ratings"], ["events", "Events"], ["items", "Items"]];

export function LoadCard() {
  const current = upload.use();
  const isDeciding = ["reading", "previewed", "refused"].includes(current?.stage);
  return html`
    <${Card} title="Load data" text="You see how a file is read before anything is stored.">
      ${isDeciding ? html`<${Decision} ...${current} />` : current && html`<${Outcome} of=${current} />`}
      ${!isDeciding && current?.stage !== "storing" && html`<${DropZone} />`}
    <//>`;
}

function DropZone() {
  const [isOver, setIsOver] = useState(false);
  function onDrag(event) {
    event.preventDefault();
    setIsOver(event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files[0]) preview(event.dataTransfer.files[0]);
  }
  return html`
    <label class="drop ${isOver ? "over" : ""}" onDragOver=${onDrag} onDragLeave=${onDrag} onDrop=${onDrag}>
      Drop a CSV, JSON or Parquet file here, gzipped or not
      <input type="file" onChange=${({ target }) => target.files[0] && preview(target.files[0])} />
    </label>`;
}

function Decision({ stage, file, options, summary, failure }) {
  // Options are for one kind of file, so another kind starts without them.
  const retry = (changes) =>
    preview(file, changes.kind && changes.kind !== options.kind ? changes : { ...options, ...changes });
  const ready = summary && summary.received - summary.dropped - summary.invalid - summary.repeated;
  return html`
    <div class="line">
      <strong>${file.name}</strong>
      <${Select} label="Read it as" options=${KINDS} value=${options.kind}
        onChange=${(event) => retry({ kind: event.target.value })} />
    </div>
    ${stage === "reading" && html`<div class="notice" role="status">Reading it…<progress /></div>`}
    ${failure && html`<${Fixes} failure=${failure} options=${options} onFix=${retry} />`}
    ${summary && html`<${Preview} summary=${summary} options=${options} onFix=${retry} />`}
    ${stage !== "reading" && html`<${Options} options=${options} onFix=${retry} />`}
    <div class="buttons">
      ${summary && html`
        <button class="primary" onClick=${store}>Import ${counted(ready, summary.kind.slice(0, -1))}</button>`}
      ${failure && !failure.fixes.length && html`<button onClick=${() => retry({})}>Try again</button>`}
      <button onClick=${cancel}>Cancel</button>
    </div>`;
}

function Preview({ summary, options, onFix }) {
  const pairs = (object, sign) => Object.entries(object).map((pair) => pair.join(sign)).join(", ");
  const roles = Object.entries(summary.columns).filter(([role]) => !role.startsWith("property_"));
  const facts = {
    Format: [summary.format, summary.encoding].filter(Boolean).join(", "),
    Columns: roles.map(([role, column]) => `${column} as ${role.replace(/_\d+$/, "")}`).join(", "),
    Properties: pairs(summary.properties, ": "),
    Events: pairs(summary.event_names, " as "),
    Ignored: summary.ignored_columns.join(", "),
    Users: summary.users && count(summary.users),
    Items: count(summary.items),
    Ratings: summary.rating_range?.join(" to "),
    Dated: summary.time_range?.map(dateOf).join(" to "),
    Undated: summary.undated && counted(summary.undated, "row"),
    "Unreadable dates": summary.unread_dates && count(summary.unread_dates),
    "Not on offer": summary.withheld && counted(summary.withheld, "item"),
  };
  const names = [...new Set(summary.preview.flatMap(Object.keys))];
  const cell = (value) => (value?.constructor === Object ? pairs(value, ": ") : valueText(value ?? ""));
  const keep = (column) => onFix({ properties: [options.properties, column].filter(Boolean).join(",") });
  return html`
    <dl>
      ${Object.entries(facts).map(([name, text]) => (text ? html`<div><dt>${name}</dt><dd>${text}</dd></div>` : null))}
    </dl>
    <div class="scroll" tabindex="0" role="group" aria-label="The first rows">
      <table>
        <thead><tr>${names.map((name) => html`<th>${name}</th>`)}</tr></thead>
        <tbody>
          ${summary.preview.map((row) => html`<tr>${names.map((name) => html`<td>${cell(row[name])}</td>`)}</tr>`)}
        </tbody>
      </table>
    </div>
    <${LeftOut} summary=${summary} />
    ${summary.kind === "items" && html`
      <p class="muted">These fields replace those of stored items with the same ids.</p>
      <div class="buttons">
        ${summary.ignored_columns.filter((column) => !/[,=:]/.test(column)).map((column) => html`
          <button class="small" onClick=${() => keep(column)}>Keep ${column} as a property</button>`)}
      </div>`}`;
}

function LeftOut({ summary }) {
  const isItems = summary.kind === "items";
  const reasons = [
    [summary.dropped, summary.kind === "ratings" ? "marked as not rated" : "of events that are skipped"],
    [summary.invalid, "invalid"],
    [summary.repeated, isItems ? "merged with another for the same item" : "repeated in the file, where the latest counts"],
    [summary.outdated, isItems ? "for items that were deleted" : "older than what is stored, which stays"],
  ].filter(([rows]) => rows);
  return html`
    ${reasons.map(([rows, why]) => html`<p>${counted(rows, "row")} ${rows === 1 ? "is" : "are"} ${why}.</p>`)}
    ${summary.problems.slice(0, 5).map(({ location, message }) => html`<p class="muted">${location}: ${message}</p>`)}`;
}

/** For what no proposed fix covers, and to take a fix back. */
function Options({ options: { kind, ...given }, onFix }) {
  const examples = { columns: "user=customer,item=2", encoding: "cp1251" };
  if (kind === "items") Object.assign(examples, { columns: "item=sku,title=2", properties: "price,brand" });

  function onSubmit(event) {
    event.preventDefault();
    onFix(Object.fromEntries(new FormData(event.target)));
  }
  return html`
    <details>
      <summary>Options for reading</summary>
      <form class="fix" onSubmit=${onSubmit}>
        ${Object.keys({ ...examples, ...given }).map((name) => html`
          <${Field} label=${name} name=${name} defaultValue=${given[name]} placeholder=${examples[name]} />`)}
        <button>Read it again</button>
      </form>
    </details>`;
}

function Outcome({ of: current }) {
  const [kind, text] = outcomeOf(current);
  return html`
    <div class="notice ${kind}" role="status">
      <p>${text}</p>
      ${current.stage === "storing" && html`<progress />`}
      ${current.stage === "stored" && html`<${LeftOut} summary=${current.summary} />`}
    </div>
    ${kind === "bad" && html`
      <div class="buttons">
        ${current.stage === "broken" && html`
          <button class="primary" onClick=${() => preview(current.file, current.options)}>Load it again</button>`}
        <button onClick=${cancel}>Dismiss</button>
      </div>`}`;
}
