import { curl, get, path, query } from "./api.js";
import { addressForm, card, count, field, fill, fixed, h, heading, link, muted, rows } from "./dom.js";
import { itemLink, listRows, nameOf, tags } from "./lists.js";

const PAGE = 20;

const withdrawn = (item) => !item.available && h("span.badge.bad", "unavailable");

export const items = (page, params) => (params.has("id") ? oneItem : search)(page, params);

async function search(page, params) {
  const address = `items${query([...params, ["n", PAGE]])}`;
  const found = await get(address);
  const offset = Number(params.get("offset"));
  const turn = (text, to) => {
    const onclick = () => (location.hash = link("items", { ...Object.fromEntries(params), offset: to }));
    return h("button", { id: text, onclick, disabled: to < 0 || to >= found.total }, text);
  };
  const row = (item) =>
    h("li", h("div.line", itemLink(item), tags(item), withdrawn(item)));
  fill(page,
    heading("Items", "Pick one to see the items most like it."),
    addressForm("items", params, "Search", field("Title", "q", { type: "search" }), field("Tag", "tag")),
    card(`${count(found.total)} ${found.total === 1 ? "item" : "items"}`,
      rows(found.items.map(row), "None match."),
      found.total > PAGE &&
        h("div.line", muted(`${offset + 1} to ${offset + found.items.length}`), turn("Previous", offset - PAGE), turn("Next", offset + PAGE)),
      curl(address)));
}

async function oneItem(page, params) {
  const id = params.get("id");
  const address = path`items/${id}/similar` + (params.has("tag") ? query({ tag: params.get("tag") }) : "");
  const [item, similar] = await Promise.all([get(path`items/${id}`), get(address)]);
  const ratings = item.rating_count ? `${count(item.rating_count)} ratings, with a mean of ${fixed(item.mean_rating, 2)}` : "no ratings";
  fill(page,
    heading(nameOf(item), `Id ${id} · ${ratings}`, tags(item), withdrawn(item)),
    addressForm("items", params, "Filter", field("Only the tag", "tag"), h("input", { type: "hidden", name: "id" })),
    card("More like this", muted("With the rating predicted for an unknown user."), await listRows(similar.items), curl(address)));
}
