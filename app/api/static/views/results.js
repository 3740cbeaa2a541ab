import { useApi } from "../api.js";
import { Bars, Lines } from "../charts.js";
import { counted, dateOf, fixed, percent } from "../format.js";
import { query } from "../http.js";
import { html } from "../lib.js";
import { Card, Code, Curl, Heading, Loaded, Select, Verdict } from "../parts.js";
import { change } from "../router.js";

const periodsWith = (days) => [...new Set(["7", "28", "90", days])].map((one) => [one, counted(Number(one), "day")]);

const clickRate = (rate) => percent(rate, 1);
const dayText = (time) =>
  new Date(time).toLocaleDateString("en", { day: "numeric", month: "short", timeZone: "UTC" });

export function Results({ params: { days = "28" } }) {
  const address = `results${query({ days })}`;
  const reply = useApi(address, { everySeconds: 60 });
  return html`
    <${Heading} title="Results" text="Whether the recommendations bring more clicks and purchases.">
      <${Select} label="The last" options=${periodsWith(days)} value=${days}
        onChange=${(event) => change({ days: event.target.value })} />
    <//>
    <${Loaded} reply=${reply}>${(results) =>
      results.placements.length ? html`<${Figures} results=${results} />` : html`<${HowToStart} />`}
    <//>
    <div class="card"><${Curl} address=${address} /></div>`;
}

function Figures({ results }) {
  const { control_share: share, placements, purchases } = results;
  const hasPurchases = purchases && Object.values(purchases.groups).some((group) => group.purchases);
  const text = share > 0 &&
    `Since ${dateOf(results.compared_since)}, ${Number((100 * share).toFixed(2))}% of users get the trending list.`;
  return html`
    <${Card} title="Verdict" text=${text}><${Verdict} of=${results} /><//>
    ${placements.map((one) => html`<${Placement} key=${one.placement} of=${one} hasControl=${share > 0} />`)}
    ${hasPurchases && html`<${Purchases} of=${purchases} />`}`;
}

function Placement({ of: placement, hasControl }) {
  const { treatment, control } = placement.groups;
  const rates = (figuresOf) => placement.days.map((day) => [Date.parse(day.day), figuresOf(day).click_rate]);
  const series = hasControl
    ? { Treatment: rates((day) => day.groups.treatment), Control: rates((day) => day.groups.control) }
    : { "Click rate": rates((day) => day) };
  const totals = `${counted(placement.clicks, "click")} on ${counted(placement.lists, "list")}`;
  const bars = [["Treatment", treatment.click_rate], ["Control", control.click_rate, true]];
  return html`
    <${Card} title=${placement.placement} text="${totals}, a rate of ${clickRate(placement.click_rate)}.">
      <div class="columns">
        <${Lines} series=${series} formatX=${dayText} formatY=${clickRate} fromZero />
        ${hasControl && html`
          <div class="stack"><${Verdict} of=${placement} /><${Bars} bars=${bars} format=${clickRate} /></div>`}
      </div>
    <//>`;
}

function Purchases({ of: purchases }) {
  const { treatment, control } = purchases.groups;
  const bars = [["Treatment", treatment.purchase_rate], ["Control", control.purchase_rate, true]];
  return html`
    <${Card} title="Purchases" text="For each active user, whether or not a list led to them.">
      <div class="columns">
        <${Bars} bars=${bars} format=${fixed} />
        <${Verdict} of=${purchases} />
      </div>
    <//>`;
}

const HowToStart = () => html`
  <${Card} title="No lists have been counted in this time" text="Three steps lead to a verdict.">
    <p><strong>1.</strong> Name the place where each list is shown. The reply then has a list_id.</p>
    <${Curl} address="users/ada/recommendations?placement=home" />
    <p><strong>2.</strong> Post that id with the user's click.</p>
    <${Curl} address="events" body=${{ user_id: "ada", item_id: "50", type: "click", list_id: "LIST_ID" }} />
    <p><strong>3.</strong> Start the server with a control group, which gets the trending list.</p>
    <${Code} text="PREDILECT_CONTROL_SHARE=0.1" />
  <//>`;
