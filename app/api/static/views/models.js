import { useAction, useApi } from "../api.js";
import { Lines } from "../charts.js";
import { ago, count, fixed } from "../format.js";
import { html } from "../lib.js";
import { Button, Card, Code, Curl, Heading, Loaded, Refusal } from "../parts.js";
import { Notices, Status } from "../status.js";

export function Models({ model }) {
  const reply = useApi("model/versions", { everySeconds: 1 });
  const action = useAction();
  const canTrain = !model.training && model.data.ratings + model.data.events > 0;
  const versions = reply.data?.versions ?? [];
  const train = () => action.run({ method: "POST", address: "model/train" });

  return html`
    <${Heading} title="Models" text="Each training makes a version. Pin one to roll back to it.">
      <${Button} class="primary" isOff=${!canTrain || action.isBusy} onClick=${train}>Train now<//>
    <//>
    <${Status} model=${model} />
    <${Card} title="Versions">
      <${Loaded} reply=${reply}>${() =>
        versions.length
          ? html`<${Table} versions=${versions} model=${model} action=${action} />`
          : html`<p class="muted">None yet.</p>`}
      <//>
      <${Refusal} of=${action.refusal} />
      <${Notices} model=${model} />
      <${Curl} address="model/versions" />
    <//>
    ${versions.length > 0 && html`<${Charts} versions=${versions} shown=${model.active ?? versions[0]} />`}`;
}

function Table({ versions, model, action }) {
  const columns = [
    ["Trained", (one) => html`<time title=${one.trained_at}>${ago(one.age_seconds)}</time>`],
    ["Took", (one) => `${fixed(one.training_seconds, 1)} s`],
    ["Rows", (one) => count(one.data.ratings + one.data.events)],
    ["NDCG@10", (one) => fixed(one.report_card.ndcg_at_10)],
  ];
  if (model.data.ratings) {
    columns.push(["RMSE", (one) => fixed(one.report_card.rmse)], ["Model", (one) => one.model]);
  }
  return html`
    <table class="versions">
      <thead><tr><th>Version</th>${columns.map(([name]) => html`<th>${name}</th>`)}<td /></tr></thead>
      <tbody>
        ${versions.map((one) => html`
          <tr key=${one.version}>
            <th scope="row">
              ${`${one.version} `}
              ${one.version === model.version && html`<span class="badge">serving</span>`}
              ${one.held_back && html`<span class="badge bad" title=${one.held_back}>held back</span>`}
            </th>
            ${columns.map(([name, cell]) => html`<td data-name=${name}>${cell(one)}</td>`)}
            <td><${PinButton} version=${one.version} model=${model} action=${action} /></td>
          </tr>`)}
      </tbody>
    </table>`;
}

function PinButton({ version, model, action }) {
  const isPinned = model.pinned && version === model.version;
  const request = isPinned ? { method: "DELETE" } : { method: "PUT", body: { version } };
  // The second click of a double click would undo the first.
  const onClick = (event) => event.detail < 2 && action.run({ address: "model/pin", ...request });
  return html`<button class="small" onClick=${onClick}>${isPinned ? "Release" : "Pin"}</button>`;
}

function Charts({ versions, shown }) {
  const scores = (scoreOf) => versions.toReversed().map((one) => [one.version, scoreOf(one.report_card)]);
  const baseline = (card) => Math.max(card.trending_ndcg_at_10, card.most_popular_ndcg_at_10) || null;
  const curve = (name) => shown.learning_curve.map((point) => [point.step, point[name]]);
  const hasRatings = shown.data.ratings > 0;
  const settings = { ranker: shown.ranker_settings, model: hasRatings ? shown.settings : undefined };
  const version = (number) => `version ${number}`;
  return html`
    <div class="columns">
      <${Card} title="Lists over time" text="NDCG@10. Higher is better.">
        <${Lines} formatX=${version} fromZero series=${{
          Predilect: scores((card) => card.ndcg_at_10),
          "Trending or bestsellers": scores(baseline),
        }} />
      <//>
      ${hasRatings && html`
        <${Card} title="Predicted ratings over time" text="RMSE. Lower is better.">
          <${Lines} formatX=${version} series=${{
            Predilect: scores((card) => card.rmse),
            "Biases only": scores((card) => card.biases_only_rmse),
          }} />
        <//>
        <${Card} title="Learning curve of version ${shown.version}" text="RMSE as training went on.">
          <${Lines} formatX=${(step) => `step ${step}`}
            series=${{ Training: curve("train_rmse"), Validation: curve("validation_rmse") }} />
        <//>`}
      <${Card} title="Settings of version ${shown.version}">
        <${Code} text=${JSON.stringify(settings, null, 2)} />
      <//>
    </div>`;
}
