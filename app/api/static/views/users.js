import { useApi } from "../api.js";
import { ListControls, listParameters, useSampleProperties } from "../controls.js";
import { counted, dateOf } from "../format.js";
import { path, query } from "../http.js";
import { html } from "../lib.js";
import { ItemLink, ItemName, List } from "../lists.js";
import { AddressForm, Card, Curl, Field, Heading, Loaded, Pager, Rows } from "../parts.js";
import { change } from "../router.js";

const PAGE = 12;

export function Users({ model, params }) {
  const hasRatings = model.data.ratings > 0;
  return html`
    <${Heading} title="Users" tab=${params.id ? `User ${params.id}` : "Users"}
      text="A user's history, beside the list that it leads to." />
    <${AddressForm}>
      <${ListControls} hasRatings=${hasRatings}><${Field} label="User id" name="id" required /><//>
    <//>
    ${params.id
      ? html`
        <div class="columns top" key=${params.id}>
          <${Recommended} params=${params} hasRatings=${hasRatings} />
          <${History} params=${params} />
        </div>`
      : html`<p class="muted">Enter an id that you post feedback under. The demo has space-fan-1.</p>`}`;
}

function Recommended({ params, hasRatings }) {
  const parameters = { ...listParameters(params, useSampleProperties()), explain: true };
  const address = path`users/${params.id}/recommendations` + query(parameters);
  const reply = useApi(address);
  const pairs = reply.data?.items.map(({ item_id }) => ({ user_id: params.id, item_id }));
  const predicted = useApi(hasRatings && pairs?.length ? "predict" : null, { body: { pairs } });
  const intervals = new Map(predicted.data?.predictions.map((one) => [one.item_id, one.interval]));
  const text = hasRatings && "With the predicted rating, and the interval that holds 80% of real ones.";
  return html`
    <${Card} title="Recommended" text=${text}>
      <${List} reply=${reply} address=${address} intervals=${intervals} />
    <//>`;
}

/** Ratings and events are paged apart. It starts with the kind that the user has more of. */
function History({ params }) {
  const addressOf = (kind, paging) => path`users/${params.id}/${kind}` + query(paging);
  const totals = {
    ratings: useApi(addressOf("ratings", { n: 1 })),
    events: useApi(addressOf("events", { n: 1 })),
  };
  const total = (kind) => totals[kind].data?.total;
  const isCounted = total("ratings") !== undefined && total("events") !== undefined;
  const kinds = Object.keys(totals).filter(total).sort((a, b) => total(b) - total(a));
  const kind = kinds.includes(params.history) ? params.history : (kinds[0] ?? "events");
  const address = addressOf(kind, { n: PAGE, offset: params.offset });
  const page = useApi(isCounted ? address : null);

  return html`
    <${Card} title="History" text="Newest first.">
      <${Loaded} reply=${totals.events.refusal ? totals.events : page}>${(data) => html`
        <div class="buttons">
          ${kinds.map((name) => html`
            <button class="small" aria-pressed=${name === kind}
              onClick=${() => change({ ...params, history: name, offset: 0 })}>
              ${counted(total(name), name.slice(0, -1))}
            </button>`)}
        </div>
        <${Rows} ifNone=${data.total ? "There are no more." : "This user is not known, and so gets popular items."}>
          ${(data.ratings ?? data.events).map((row) => html`<${HistoryRow} row=${row} />`)}
        <//>
        <${Pager} total=${data.total} size=${PAGE} />
        <${Curl} address=${address} />`}
      <//>
    <//>`;
}

const HistoryRow = ({ row }) => html`
  <li>
    <div>
      <${ItemLink} id=${row.item_id}><${ItemName} id=${row.item_id} /><//>
      <p class="muted">${dateOf(row.timestamp) ?? "Undated"}</p>
    </div>
    ${row.type ? html`<span class="badge">${row.type}</span>` : html`<strong>★ ${row.rating}</strong>`}
  </li>`;
