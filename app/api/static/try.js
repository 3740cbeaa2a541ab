import { call, curl, get, query } from "./api.js";
import { card, field, fill, h, heading, muted, rows } from "./dom.js";
import { listRows, nameOf } from "./lists.js";

const given = new Map(); // by item id: the item and its stars, kept while other views are shown

export async function tryIt(page) {
  const [lowest, highest] = (await get("model")).rating_scale;
  const ratingOf = (stars) =>
    highest === 5 && lowest <= 1 && lowest >= 0 ? stars : lowest + ((highest - lowest) * (stars - 1)) / 4;
  const [found, rated, list] = [h("div.stack"), h("div.stack"), h("div.stack")];
  const search = field("Search titles", "q", { type: "search", oninput: showFound });
  let matches = [];
  let [lastSearch, lastList] = [0, 0]; // a slow reply must not replace a newer one

  const starRow = (item, area) =>
    h("li", h("span", nameOf(item)),
      h("div.stars", { role: "group", "aria-label": nameOf(item) }, [1, 2, 3, 4, 5].map((stars) => {
        const current = given.get(item.item_id)?.stars ?? 0;
        const onclick = () => {
          if (stars === current) given.delete(item.item_id);
          else given.set(item.item_id, { item, stars });
          showStars();
          return showList();
        };
        const id = `${area}-${stars}-${item.item_id}`;
        const attributes = { id, onclick, "aria-label": `${stars} of 5`, "aria-pressed": String(stars === current) };
        return h(stars <= current ? "button.lit" : "button", attributes, "★");
      })));

  function showStars() {
    fill(found, rows(matches.map((item) => starRow(item, "found")), "No title matches."));
    const mine = [...given.values()].map(({ item }) => starRow(item, "rated"));
    fill(rated, rows(mine, "None yet. Pressing a star again takes it back."));
  }

  async function showFound() {
    const [mine, q] = [++lastSearch, search.lastChild.value];
    const reply = await (q ? get(`items${query({ q, n: 8 })}`) : call("POST", "recommendations", { n: 8 }));
    if (mine !== lastSearch) return;
    matches = reply.items;
    showStars();
  }

  async function showList() {
    const mine = ++lastList;
    const ratings = [...given].map(([item_id, { stars }]) => ({ item_id, rating: ratingOf(stars) }));
    const body = { ratings, explain: true };
    const entries = await listRows((await call("POST", "recommendations", body)).items);
    if (mine === lastList) fill(list, entries, curl("recommendations", body));
  }

  fill(page,
    heading("Try it", "Give stars as a visitor, and watch the list change. Nothing is stored."),
    h("div.columns.top",
      h("div.stack", card("Rate a few items", search, found), card("Your ratings", rated)),
      card("Recommended for you", muted("With the rating predicted for you."), list)));
  await Promise.all([showFound(), showList()]);
}
