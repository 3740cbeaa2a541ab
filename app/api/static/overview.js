import { call, followModel } from "./api.js";
import { histogram, versus } from "./charts.js";
import { ago, card, count, fill, h, heading, muted, percent } from "./dom.js";

export function overview(page, _params, signal) {
  const [status, loading] = [h("div.stack"), loadCard()];
  fill(page, status, loading);
  return followModel(signal, (model) => {
    const { ratings, events, users, items } = model.data;
    if (!ratings && !events) {
      const text = `${items ? `${count(items)} items are stored, but no feedback` : "The database is empty"}. Load ratings or events, and a model follows within seconds.`;
      return fill(status, heading("Welcome to Predilect", text), notices(model), firstSteps());
    }
    const counts = { Ratings: ratings, Events: events, Users: users, Items: items, "Changes waiting": model.changes_waiting };
    const tile = ([name, value]) => h("div.card", muted(name), h("strong", count(value)));
    fill(status,
      heading("Overview", describe(model)),
      notices(model),
      h("div.tiles", Object.entries(counts).map(tile)),
      model.active && h("div.columns", reportCard(model.active.report_card), distribution(model.active)));
  });
}

export function describe({ active, pinned }) {
  if (!active) return "No model is trained yet, so lists go by what is trending and by items' words.";
  return `Serving version ${active.version} (${active.model}), trained ${ago(active.age_seconds)}${pinned ? ", and pinned" : ""}.`;
}

export const notices = ({ training, last_error, held_back, warning }) => [
  training &&
    h("div.notice", { role: "status" }, `Training: ${training.stage}`, h("progress", { value: training.done || false })),
  last_error && h("p.notice.bad", `The last training failed. ${last_error}`),
  warning && h("p.notice.bad", warning),
  held_back && h("p.notice.bad", `The newest version is not served. ${held_back}`),
];

const reportCard = (report) =>
  card("Report card",
    h("p.verdict", report.summary),
    versus("Lists", `NDCG@10 for ${count(report.list_users)} users. Higher is better.`,
      report.ndcg_at_10, ...strongerBaseline(report)),
    versus("Predicted ratings", `RMSE on ${count(report.held_out_ratings)} held-out ratings. Lower is better.`,
      report.rmse, "Biases only", report.biases_only_rmse),
    report.coverage !== null && muted(`Those lists drew on ${percent(report.coverage)} of the catalogue.`),
    signalShares(report.signal_shares));

export const strongerBaseline = ({ trending_ndcg_at_10: trending, most_popular_ndcg_at_10: popular }) =>
  trending > popular ? ["Trending", trending] : ["Most popular", popular];

function signalShares(shares) {
  const named = Object.entries(shares).sort((a, b) => b[1] - a[1]).map(([name, share]) => `${name} ${percent(share)}`);
  return named.length > 0 && muted(`Signals in the blend: ${named.join(", ")}.`);
}

const distribution = ({ rating_distribution: bins }) =>
  card("Rating distribution", bins.length ? [muted("At the last training."), histogram(bins)] : muted("There are only events."));

const firstSteps = () =>
  h("div.columns",
    card("Post a rating", h("pre", `curl ${new URL("ratings", location.href)} \\\n  -H 'Content-Type: application/json' \\\n  -d '{"user_id": "ada", "item_id": "50", "rating": 5}'`)),
    card("Import a file, or try the demo", h("pre", "predilect import ratings.csv\npredilect import movies.csv --kind items\npredilect serve --demo")));

function loadCard() {
  const kind = h("select", ["ratings", "events", "items"].map((name) => h("option", name)));
  const outcome = h("div.stack", { role: "status" });
  const input = h("input", { type: "file", onchange: () => upload(input.files[0]) });
  const zone = h("label.drop", "Drop a CSV, JSON or Parquet file here, gzipped or not", input);
  zone.ondragover = zone.ondragleave = zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") upload(event.dataTransfer.files[0]);
  };

  async function upload(file) {
    if (!file) return;
    const what = kind.value;
    fill(outcome, h("div.notice", `Importing ${file.name}`, h("progress")));
    try {
      const summary = await call("POST", `import/${what}`, file);
      fill(outcome, h("p.notice", `Stored ${count(summary.stored)} ${what} from ${file.name}.`));
    } catch (error) {
      fill(outcome, h("p.notice.bad", error.message));
    }
    input.value = "";
  }

  return h("section.card", h("div.line", h("h2", "Load data"), h("div", h("label", "The file holds", kind))), zone, outcome);
}
