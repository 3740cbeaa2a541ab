// What `GET /model` says about training, in words.

import { ago, counted, fromNow } from "./format.js";
import { html } from "./lib.js";

function aboutServing({ active, pinned }) {
  if (!active) return "No training has finished yet, so lists go by trend, popularity and words.";
  const version = `version ${active.version}, trained ${ago(active.age_seconds)}`;
  return `Serving ${version}${pinned ? ", and pinned" : ""}.`;
}

function aboutTraining({ training, next_training_seconds: seconds, changes_waiting, data }) {
  if (training) return `Training now: ${training.stage}.`;
  if (seconds !== null) return `The next training is due ${seconds < 1 ? "now" : fromNow(seconds)}.`;
  if (!data.ratings && !data.events) return "Training needs some feedback.";
  if (!changes_waiting) return "The next training follows new data.";
  return `This server trains only when asked, with ${counted(changes_waiting, "change")} waiting.`;
}

function noticesOf({ last_error, warning, held_back, pinned, version, newest_version }) {
  const isKeptByPin = pinned && newest_version > version && !held_back;
  return [
    last_error && ["bad", `The last training failed. ${last_error}`],
    warning && ["bad", warning],
    held_back && ["bad", `The newest version is not served. ${held_back}`],
    isKeptByPin && ["", `The pin on version ${version} keeps version ${newest_version} from serving.`],
  ].filter(Boolean);
}

/** The bar keeps its room while nothing trains, so that the page below it does not move. */
export const Status = ({ model }) => html`
  <div class="status">
    <p>${aboutServing(model)}</p>
    <p class="muted">${aboutTraining(model)}</p>
    <progress class=${model.training ? "" : "idle"} aria-label="Training"
      value=${model.training?.done ?? 0} />
  </div>`;

export const Notices = ({ model }) =>
  noticesOf(model).map(([kind, text]) => html`<p class="notice ${kind}">${text}</p>`);
