import { useApi } from "../api.js";
import { Bars, Histogram } from "../charts.js";
import { count, counted, percent } from "../format.js";
import { html } from "../lib.js";
import { List } from "../lists.js";
import { LoadCard } from "../load/card.js";
import { Card, Code, Curl, Heading, Verdict } from "../parts.js";
import { Notices, Status } from "../status.js";

const SIGNALS = {
  trend: "What is trending",
  popularity: "Popularity",
  near: "Had together",
  next: "Had next",
  ridge: "Links between items",
  factors: "Overall taste",
  content: "Words and tags",
  repeat: "Had before",
  rating: "Predicted rating",
  context: "The user's habits",
};
const COMMANDS = `predilect import events.csv --kind events
predilect import products.csv --kind items
predilect serve --demo`;

export function Overview({ model }) {
  const hasFeedback = model.data.ratings + model.data.events > 0;
  return html`
    <${hasFeedback ? Summary : Welcome} model=${model} />
    <${LoadCard} />`;
}

function Welcome({ model }) {
  const { items } = model.data;
  const state = items ? `It has ${counted(items, "item")}, but no feedback` : "The database is empty";
  return html`
    <${Heading} title="Welcome to Predilect" tab="Overview"
      text="${state}. Send clicks, purchases or ratings, and a model follows within seconds." />
    <${Notices} model=${model} />
    <div class="columns">
      <${Card} title="Post a click">
        <${Curl} address="events" body=${{ user_id: "ada", item_id: "50", type: "click" }} />
      <//>
      <${Card} title="Import files, or try the demo"><${Code} text=${COMMANDS} /><//>
    </div>`;
}

function Summary({ model }) {
  const { ratings, events, users, items } = model.data;
  const tiles = Object.entries({ Ratings: ratings, Events: events, Users: users, Items: items });
  const report = model.active?.report_card;
  const bins = model.active?.rating_distribution ?? [];
  return html`
    <${Heading} title="Overview" />
    <${Status} model=${model} />
    <${Notices} model=${model} />
    <div class="tiles">
      ${tiles.filter(([, value]) => value).map(([name, value]) => html`
        <div class="card"><p class="muted">${name}</p><strong>${count(value)}</strong></div>`)}
    </div>
    <div class="columns">
      ${report && html`<${ReportCard} report=${report} />`}
      ${report && html`<${Signals} shares=${report.signal_shares} />`}
      <${Trending} />
      ${bins.length > 0 && html`
        <${Card} title="Rating distribution" text="At the last training."><${Histogram} bins=${bins} /><//>`}
    </div>`;
}

const ReportCard = ({ report }) => html`
  <${Card} title="Report card">
    <${Verdict} of=${report} />
    ${report.ndcg_at_10 !== null && html`
      <div>
        <strong>Lists</strong>
        <p class="muted">
          NDCG@10 for ${counted(report.list_users, "user")}, whose lists drew
          on ${percent(report.coverage)} of the catalogue. Higher is better.
        </p>
        <${Bars} bars=${[
          ["Predilect", report.ndcg_at_10],
          ["Trending", report.trending_ndcg_at_10, true],
          ["Bestsellers", report.most_popular_ndcg_at_10, true],
        ]} />
      </div>`}
    ${report.rmse !== null && html`
      <div>
        <strong>Predicted ratings</strong>
        <p class="muted">RMSE on ${counted(report.held_out_ratings, "held-out rating")}. Lower is better.</p>
        <${Bars} bars=${[["Predilect", report.rmse], ["Biases only", report.biases_only_rmse, true]]} />
      </div>`}
  <//>`;

function Signals({ shares }) {
  const bars = Object.entries(shares)
    .map(([name, share]) => [SIGNALS[name] ?? name, share])
    .filter(([, share]) => share >= 0.005)
    .sort((a, b) => b[1] - a[1]);
  const text = bars.length
    ? "Each signal's share of the order. Every training learns it from this site's data."
    : "There is too little data to learn from, so lists use a built-in mix of signals.";
  return html`<${Card} title="What drives lists" text=${text}><${Bars} bars=${bars} format=${percent} /><//>`;
}

function Trending() {
  const request = { address: "recommendations", body: { rank_by: "trending", n: 6 } };
  const reply = useApi(request.address, { body: request.body, everySeconds: 5 });
  return html`
    <${Card} title="Trending now" text="By the newest feedback.">
      <${List} reply=${reply} ...${request} isPlain />
    <//>`;
}
