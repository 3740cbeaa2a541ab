// Items and lists, as the views show them.

import { get, path } from "./api.js";
import { fixed, h, link, muted, rows } from "./dom.js";

const SOURCES = { popular: "Popular", tags: "By its words and tags", trending: "Trending", repeat: "Had before" };

export const nameOf = (item) => item.title ?? `Item ${item.item_id}`;
export const itemLink = (item) => h("a", { href: link("items", { id: item.item_id }) }, nameOf(item));
export const tags = (item) =>
  h("div.tags", item.tags.map((tag) => h("a.badge", { href: link("items", { tag }) }, tag)));

/** A map from id to item. One that was deleted has only its id. */
export async function lookUp(ids) {
  const find = (id) =>
    get(path`items/${id}`).catch((error) => (error.status === 404 ? { item_id: id } : Promise.reject(error)));
  const items = await Promise.all([...new Set(ids)].map(find));
  return new Map(items.map((item) => [item.item_id, item]));
}

/** `intervals` has one for each entry, where there is a user to predict for. */
export async function listRows(entries, intervals = []) {
  const reasons = await lookUp(entries.flatMap((entry) => entry.because ?? []));
  const why = ({ because, source }) =>
    because?.length ? `Because of ${because.map((id) => nameOf(reasons.get(id))).join(" · ")}` : SOURCES[source];
  const row = (entry, place) =>
    h("li",
      h("div", itemLink(entry), muted(why(entry))),
      entry.predicted_rating !== null &&
        h("div", { title: "Predicted rating" },
          h("strong", `★ ${fixed(entry.predicted_rating, 1)}`),
          intervals[place] && muted(intervals[place].map((end) => fixed(end, 1)).join(" to "))));
  return rows(entries.map(row), "No items to show. Load some data, or loosen the filter.");
}
