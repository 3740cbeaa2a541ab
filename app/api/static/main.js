// Shows the view that the address names, as in #users?id=42.

import { fill, h } from "./dom.js";
import { items } from "./items.js";
import { models } from "./models.js";
import { overview } from "./overview.js";
import { tryIt } from "./try.js";
import { users } from "./users.js";

const VIEWS = new Map(Object.entries({ overview, try: tryIt, users, items, models }));
const main = document.querySelector("main");
const problem = document.getElementById("problem");
let leaving = new AbortController();

async function show() {
  const [given, query] = location.hash.slice(1).split("?");
  const name = VIEWS.has(given) ? given : "overview";
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  problem.hidden = true;
  leaving.abort();
  leaving = new AbortController();
  const focused = document.activeElement.id;
  // Each view gets an element of its own, so a late reply cannot draw over the next view.
  const page = h("div.stack");
  fill(main, page);
  await VIEWS.get(name)(page, new URLSearchParams(query), leaving.signal);
  if (document.activeElement === document.body) (document.getElementById(focused) ?? main).focus({ preventScroll: true });
}

addEventListener("hashchange", show);
for (const type of ["error", "unhandledrejection"]) {
  addEventListener(type, (event) => {
    problem.textContent = (event.reason ?? event.error).message;
    problem.hidden = false;
  });
}
show();
