import { call, curl, get, path, query } from "./api.js";
import { addressForm, card, count, field, fill, h, heading, muted, rows } from "./dom.js";
import { itemLink, listRows, lookUp } from "./lists.js";

const SHOWN = 12;

export async function users(page, params) {
  const ranking = h("select", { name: "rank_by", id: "rank_by" },
    h("option", { value: "relevance" }, "Relevance"), h("option", { value: "rating" }, "Predicted rating"));
  const results = h("div.columns.top");
  fill(page,
    heading("Users", "A user's history, beside the list that it leads to."),
    addressForm("users", params, "Show",
      field("User id", "id", { required: true }), field("Only the tag", "tag"), h("label", "Rank by", ranking)),
    results);
  const id = params.get("id");
  if (id) fill(results, await Promise.all([history(id), recommendations(id, params)]));
  else fill(results, muted("Enter the id that you post feedback under. The demo has users such as space-fan-1."));
}

async function history(id) {
  const address = (kind) => path`users/${id}/${kind}` + query({ n: SHOWN });
  const [rated, acted] = await Promise.all([get(address("ratings")), get(address("events"))]);
  const latest = [...rated.ratings, ...acted.events]
    .sort((a, b) => new Date(b.timestamp) - new Date(a.timestamp))
    .slice(0, SHOWN);
  const items = await lookUp(latest.map((entry) => entry.item_id));
  const row = (entry) =>
    h("li",
      h("div", itemLink(items.get(entry.item_id)), muted(entry.timestamp?.slice(0, 10))),
      entry.type ? h("span.badge", entry.type) : h("strong", `★ ${entry.rating}`));
  return card("History",
    muted(`${count(rated.total)} ratings and ${count(acted.total)} events, newest first.`),
    rows(latest.map(row), "This user is not known, and so gets popular items."),
    curl(address("ratings")));
}

async function recommendations(id, params) {
  const filters = [...params].filter(([name]) => name !== "id");
  const address = path`users/${id}/recommendations` + query([...filters, ["explain", true]]);
  const { items } = await get(address);
  const pairs = items.map(({ item_id }) => ({ user_id: id, item_id }));
  const { predictions } = await call("POST", "predict", { pairs });
  return card("Recommended",
    muted("With the predicted rating, and the interval that holds 80% of real ones."),
    await listRows(items, predictions.map((prediction) => prediction.interval)),
    curl(address));
}
