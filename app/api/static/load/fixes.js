// A refused file's cause, and a control for each of the `fixes` that the server proposes.

import { html } from "../lib.js";
import { Select } from "../parts.js";

const QUESTIONS = {
  kind: "The file holds",
  header: "The first row",
  date_order: "In a date, first comes",
  encoding: "The text is in",
  event_type: "Read every row without a type as",
  columns: "The columns are, in order",
  skip_invalid: "Skip the invalid rows",
  keep_ids: "Keep the ids as they stand",
  unrated: "Skip the rows that only mean “not rated”",
};
// For options made of entries like `time=created`, by the name before the sign.
const ENTRY_QUESTIONS = {
  columns: (role) => `The ${role} is in the column`,
  properties: (name) => `The property ${name} is in the column`,
  event_names: (name) => `“${name}” means`,
  statuses: (name) => `“${name}” means`,
  zones: (name) => `The zone ${name} is`,
};
const ANSWERS = {
  header: { true: "Names the columns", false: "Is data" },
  date_order: { dmy: "The day", mdy: "The month" },
  event_names: { "-": "Nothing: skip its rows" },
  statuses: { true: "Available", false: "Not available" },
  columns: { "": "None: leave it out" },
};
const SWITCHES = ["skip_invalid", "keep_ids", "unrated"];

const isSetting = (option) => option === option.toUpperCase();
const answerText = (option, value) => ANSWERS[option]?.[value] ?? value;
const entriesOf = (choice) => choice.split(",").map((entry) => entry.split(/=(?=[^=]*$)/));

/** Without the advice for the command line, which the controls stand in for. */
function causeOf(message) {
  const [cause, ...advice] = message.split(/(?<=\.) (?=[A-Z])/);
  const hasFlag = (sentence) => /(^|\s)--[a-z]/.test(sentence);
  return [cause.replace(/(^|\s)--(?=[a-z])/g, "$1"), ...advice.filter((one) => !hasFlag(one))].join(" ");
}

/** Each entry of the choices with all its values, or null for an option that has no entries. */
function alternativesOf({ option, choices }) {
  const entries = choices.map(entriesOf);
  if (!ENTRY_QUESTIONS[option] || entries[0].some((entry) => entry.length < 2)) return null;
  return entries[0].map(([name], place) => [name, [...new Set(entries.map((one) => one[place][1]))]]);
}

export function Fixes({ failure, options, onFix }) {
  return html`
    <div class="notice bad" role="alert">
      <p>${causeOf(failure.message)}</p>
      ${failure.errors.slice(1, 5).map(({ location, message }) => html`<p>${location}: ${message}</p>`)}
    </div>
    ${failure.fixes.map((fix) => html`<${Fix} fix=${fix} given=${options[fix.option]} onFix=${onFix} />`)}`;
}

function Fix({ fix, given = "", onFix }) {
  const { option, choices, also } = fix;
  const settings = Object.entries({ ...also, [option]: choices[0] }).filter(([name]) => isSetting(name));
  const restart = `start the server with ${settings.map((pair) => pair.join("=")).join(" and ")}`;
  if (isSetting(option)) return html`<p>To take the file as it is, ${restart}.</p>`;
  const alternatives = alternativesOf(fix);

  function onSubmit(event) {
    event.preventDefault();
    const answers = new FormData(event.target).getAll("answer");
    const entries = alternatives?.map(([name], place) => `${name}=${answers[place]}`);
    const others = Object.entries(also).filter(([name]) => !isSetting(name));
    onFix({ ...Object.fromEntries(others), [option]: entries?.join(",") ?? answers[0] ?? choices[0] });
  }

  const select = (label, values) => html`
    <${Select} label=${label} name="answer" options=${values.map((one) => [one, answerText(option, one)])} />`;
  const entry = ([name, values]) =>
    values.length === 1 && given.split(",").includes(`${name}=${values[0]}`)
      ? html`<input type="hidden" name="answer" value=${values[0]} />`
      : select(ENTRY_QUESTIONS[option](name), values);
  return html`
    <form class="fix" onSubmit=${onSubmit}>
      ${SWITCHES.includes(option)
        ? html`<button>${QUESTIONS[option]}</button>`
        : html`
          ${alternatives?.map(entry) ?? select(QUESTIONS[option] ?? option, choices)}
          <button>Use this</button>`}
      ${settings.length > 0 && html`<p class="muted">For that, also ${restart}.</p>`}
    </form>`;
}
