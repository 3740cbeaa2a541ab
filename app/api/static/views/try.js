import { useApi } from "../api.js";
import { query } from "../http.js";
import { Shared, html, useId } from "../lib.js";
import { List, nameOf } from "../lists.js";
import { Card, Field, Heading, Loaded, Rows, useTyped } from "../parts.js";

const SHOWN = 8;
const STARS = [1, 2, 3, 4, 5];

// By id: each item that the visitor has chosen, and its stars. They stay while other views are shown.
const chosen = new Shared(new Map());

function choose(item, stars) {
  const changed = new Map(chosen.value);
  if (stars) changed.set(item.item_id, { item, stars });
  else changed.delete(item.item_id);
  // A row that is taken back disappears, and would take the keyboard's focus with it.
  if (!stars) document.activeElement.closest(".chosen")?.focus();
  chosen.set(changed);
}

/** Stars are the ratings themselves on the usual scales, and are spread over any other. */
function ratingOf(stars, [lowest, highest]) {
  if (highest === 5 && lowest >= 0 && lowest <= 1) return stars;
  return Math.min(lowest + ((highest - lowest) * (stars - 1)) / 4, highest);
}

function visitOf(choices, model) {
  const ids = [...choices.keys()];
  if (!model.data.ratings) return { events: ids.map((item_id) => ({ item_id, type: "click" })) };
  const rating = (id) => ratingOf(choices.get(id).stars, model.rating_scale);
  return { ratings: ids.map((item_id) => ({ item_id, rating: rating(item_id) })) };
}

export function TryIt({ model }) {
  const hasRatings = model.data.ratings > 0;
  const choices = chosen.use();
  const [q, onInput] = useTyped();
  const found = useApi(q ? `items${query({ q, n: SHOWN })}` : "recommendations", {
    body: q ? undefined : { n: SHOWN },
  });
  const body = { ...visitOf(choices, model), explain: true };
  const list = useApi("recommendations", { body });
  const row = (item) => html`
    <li key=${item.item_id}>
      <span>${nameOf(item)}</span>
      <${hasRatings ? Stars : Click} item=${item} stars=${choices.get(item.item_id)?.stars ?? 0} />
    </li>`;

  return html`
    <${Heading} title="Try it"
      text="${hasRatings ? "Give stars" : "Click items"} as a visitor, and watch the list change. Nothing is stored." />
    <div class="columns top">
      <div class="stack">
        <${Card} title=${hasRatings ? "Rate a few items" : "Click a few items"}>
          <${Field} label="Search by title or id" type="search" onInput=${onInput} />
          <${Loaded} reply=${found}>${({ items }) => html`
            <${Rows} ifNone=${q ? "Nothing matches." : "There are no items yet."}>${items.map(row)}<//>`}
          <//>
        <//>
        <${Card} title=${hasRatings ? "Your ratings" : "Your clicks"}>
          <div class="chosen" tabindex="-1">
            <${Rows} ifNone="None yet. Pressing again takes one back.">
              ${[...choices.values()].map(({ item }) => row(item))}
            <//>
          </div>
        <//>
        ${choices.size > 0 && list.data && html`<${Glimpse} items=${list.data.items} />`}
      </div>
      <${Card} title="Recommended for you" text=${hasRatings && "With the rating predicted for you."}>
        <${List} reply=${list} address="recommendations" body=${body} />
      <//>
    </div>`;
}

/** Radio buttons are one stop for Tab, and the arrow keys move among them. */
function Stars({ item, stars: given }) {
  const name = useId();
  // Browsers send no click for Space on a button that is already checked.
  const onKeyUp = (event) => {
    if (event.key === " " && event.target.checked) {
      event.preventDefault();
      choose(item, 0);
    }
  };
  return html`
    <div class="stars" role="radiogroup" aria-label=${nameOf(item)} onKeyUp=${onKeyUp}>
      ${STARS.map((stars) => html`
        <input type="radio" name=${name} class=${stars <= given ? "lit" : ""} checked=${stars === given}
          aria-label="${stars} of 5" onClick=${() => choose(item, stars === given ? 0 : stars)} />`)}
    </div>`;
}

const Click = ({ item, stars }) => html`
  <button class="small" aria-pressed=${stars > 0} aria-label="Click ${nameOf(item)}"
    onClick=${() => choose(item, stars ? 0 : STARS.length)}>${stars ? "Clicked" : "Click"}</button>`;

/** On a narrow screen the list is far below, so its first entries stay in sight. */
const Glimpse = ({ items }) => html`
  <div class="glimpse" aria-hidden="true">
    <strong>Now recommended</strong>
    ${items.slice(0, 3).map((item) => html`<p key=${item.item_id}>${nameOf(item)}</p>`)}
  </div>`;
