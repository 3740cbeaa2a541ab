import { useApi } from "../api.js";
import { ListControls, WhereField, listParameters, useSampleProperties } from "../controls.js";
import { counted, dateOf, fixed, valueText } from "../format.js";
import { path, query } from "../http.js";
import { html } from "../lib.js";
import { ItemLink, List, Tags, nameOf } from "../lists.js";
import { AddressForm, Card, Curl, Field, Heading, Loaded, Pager, Rows, TagField } from "../parts.js";

const PAGE = 20;

export const Items = ({ model, params }) =>
  params.id
    ? html`<${Item} key=${params.id} model=${model} params=${params} />`
    : html`<${Search} params=${params} />`;

function Search({ params: { q, tag, where, offset } }) {
  const address = `items${query({ q, tag, where, n: PAGE, offset })}`;
  const reply = useApi(address);
  return html`
    <${Heading} title="Items" text="Pick one to see what is like it, and what is bought with it." />
    <${AddressForm}>
      <div class="controls">
        <div class="wide"><${Field} label="Title or id" name="q" type="search" /></div>
        <div class="wide"><${WhereField} label="Only where" name="where" /></div>
        <${TagField} label="Tag" />
        <button class="primary">Search</button>
      </div>
    <//>
    <${Card} title=${reply.data ? counted(reply.data.total, "item") : "Items"}>
      <${Loaded} reply=${reply}>${({ items, total }) => html`
        <${Rows} ifNone=${q || tag || where ? "None match." : "Feedback creates items, and so does POST /items."}>
          ${items.map((item) => html`
            <li key=${item.item_id}>
              <div class="line"><${ItemLink} id=${item.item_id}>${nameOf(item)}<//><${Tags} item=${item} /></div>
            </li>`)}
        <//>
        <${Pager} total=${total} size=${PAGE} />`}
      <//>
      <${Curl} address=${address} />
    <//>`;
}

function Item({ model, params }) {
  const { id } = params;
  const reply = useApi(path`items/${id}`);
  const parameters = { ...listParameters(params, useSampleProperties()), user_id: params.user_id };
  const similar = path`items/${id}/similar` + query(parameters);
  const together = `bought-together${query({ item_id: id, ...parameters, rank_by: null })}`;
  const similarReply = useApi(similar);
  const togetherReply = useApi(model.data.events ? together : null);
  const hasRatings = model.data.ratings > 0;
  const predicted = `With the rating predicted for ${params.user_id ? "that" : "an unknown"} user.`;

  return html`
    <${Heading} title=${nameOf(reply.data ?? { item_id: id })} text=${reply.data?.description} />
    <${Loaded} reply=${reply}>${(item) => html`
      <${Facts} item=${item} />
      <${AddressForm}>
        <input type="hidden" name="id" />
        <${ListControls} hasRatings=${hasRatings}>
          <${Field} label="As seen by the user" name="user_id" placeholder="Anyone" />
        <//>
      <//>
      <div class="columns top">
        <${Card} title="More like this" text=${hasRatings && predicted}>
          <${List} reply=${similarReply} address=${similar} />
        <//>
        ${togetherReply.data && html`<${BoughtTogether} reply=${togetherReply} address=${together} />`}
      </div>`}
    <//>`;
}

function Facts({ item }) {
  const ratings = `${counted(item.rating_count, "rating")}, mean ${fixed(item.mean_rating, 2)}`;
  const facts = [
    ["Id", item.item_id],
    ["Rated", item.rating_count ? ratings : null],
    ["Published", dateOf(item.published_at)],
    ["Expires", dateOf(item.expires_at)],
    ...Object.entries(item.properties),
  ].filter(([, value]) => value !== null && value !== undefined);
  return html`
    <div class="card">
      <dl>
        ${facts.map(([name, value]) => html`<div><dt>${name}</dt><dd>${valueText(value)}</dd></div>`)}
      </dl>
      <${Tags} item=${item} />
    </div>`;
}

const BoughtTogether = ({ reply, address }) =>
  reply.data.basis === "baskets"
    ? html`<${Card} title="Bought with it"><${List} reply=${reply} address=${address} /><//>`
    : html`
      <${Card} title="Bought with it" text="No basket of purchases links it to such items, so this gives similar ones.">
        <${Curl} address=${address} />
      <//>`;
