// The address names the view and its state, as in #users?id=42, so every state can be linked to.

import { reloadAll } from "./api.js";
import { query } from "./http.js";
import { Shared } from "./lib.js";

const scrollPositions = new Map(); // by the id of an entry in the browser's history

export const place = new Shared(readPlace());
export const link = (view, params = {}) => `#${view}${query(params)}`;

/** Changes the state of the view, and stays where the page is. The same state is loaded afresh. */
export function change(params) {
  const hash = link(place.value.view, params);
  if (hash === location.hash) return reloadAll();
  history.pushState(null, "", hash);
  follow(scrollY);
}

function readPlace(scrollIfNew = 0) {
  if (!history.state) history.replaceState({ id: Math.random() }, "");
  const { id } = history.state;
  const [, view, search] = location.hash.match(/^#?([^?]*)(.*)/);
  const params = Object.fromEntries(new URLSearchParams(search));
  return { id, view, params, scroll: scrollPositions.get(id) ?? scrollIfNew };
}

function follow(scrollIfNew) {
  scrollPositions.set(place.value.id, scrollY);
  place.set(readPlace(scrollIfNew));
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => follow(0));
