// Items and lists, as the views show them.

import { useApi } from "./api.js";
import { fixed, valueText } from "./format.js";
import { path } from "./http.js";
import { html } from "./lib.js";
import { Curl, Loaded, Rows } from "./parts.js";
import { link } from "./router.js";

const SOURCES = {
  personal: "Fits the history",
  popular: "Popular",
  tags: "By its words and tags",
  trending: "Trending",
  repeat: "Had before",
  new: "New",
  promoted: "Promoted",
};

export const nameOf = (item) => item.title || `Item ${item.item_id}`;

/** From an id alone, which is all that a deleted item has left. */
export function ItemName({ id }) {
  const { data, isStale } = useApi(path`items/${id}`);
  return nameOf(data && !isStale ? data : { item_id: id });
}

export const ItemLink = ({ id, children }) => html`<a href=${link("items", { id })}>${children}</a>`;

export const Tags = ({ item }) => html`
  <div class="tags">
    ${item.tags.map((tag) => html`<a class="badge" href=${link("items", { tag })}>${tag}</a>`)}
    ${!item.available && html`<span class="badge bad">unavailable</span>`}
  </div>`;

function Reason({ entry: { because = [], source } }) {
  if (!because.length) return SOURCES[source];
  const names = because.map((id, place) => html`${place ? " · " : ""}<${ItemName} id=${id} />`);
  return html`Because of ${names}`;
}

const Entry = ({ entry, interval, isPlain }) => html`
  <li>
    <div>
      <${ItemLink} id=${entry.item_id}>${nameOf(entry)}<//>
      ${!isPlain && html`<p class="muted"><${Reason} entry=${entry} /></p>`}
      ${Object.entries(entry.properties ?? {}).map(
        ([name, value]) => html`<span class="badge plain">${name}: ${valueText(value)}</span>`)}
    </div>
    ${!isPlain && entry.predicted_rating !== null && html`
      <div title="Predicted rating">
        <strong>★ ${fixed(entry.predicted_rating, 1)}</strong>
        <p class="muted">${interval?.map((end) => fixed(end, 1)).join(" to ")}</p>
      </div>`}
  </li>`;

/** `reply` is from `useApi`. `intervals` maps ids to those of predicted ratings. */
export const List = ({ reply, address, body, intervals, isPlain }) => html`
  <${Loaded} reply=${reply}>${({ items }) => html`
    <${Rows} ifNone="No items to show. Load some data, or loosen the filters.">
      ${items.map((entry) => html`
        <${Entry} key=${entry.item_id} entry=${entry} isPlain=${isPlain}
          interval=${intervals?.get(entry.item_id)} />`)}
    <//>`}
  <//>
  <${Curl} address=${address} body=${body} />`;
