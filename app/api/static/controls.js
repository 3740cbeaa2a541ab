// The controls that filter and shape a list, and the parameters that they stand for.

import { useApi } from "./api.js";
import { html } from "./lib.js";
import { Field, Select, TagField } from "./parts.js";

const RANKINGS = [["", "Relevance"], ["trending", "Trending"], ["newest", "Newest"]];
const SEEN = [["", "Hide"], ["include", "Include"], ["only", "Only those"]];
const DIVERSITIES = [["", "Off"], ["0.3", "0.3"], ["0.6", "0.6"], ["1", "1"]];
const SHARES = [["", "0.2"], ["0.1", "0.1"], ["0.3", "0.3"], ["0.5", "0.5"]];

/** Some of the catalogue's properties, each with a value that an item has. */
export function useSampleProperties() {
  const items = useApi("items?n=20").data?.items ?? [];
  return new Map(items.flatMap((item) => Object.entries(item.properties)));
}

/** The API's parameters for the controls' values. Entries show the properties that they name. */
export function listParameters(params, sampleProperties) {
  const { tag, where, rank_by, seen, diversity, promote, share = 0.2 } = params;
  const isNamed = (name) => `${where}${promote}`.includes(JSON.stringify(name));
  return {
    tag,
    where,
    rank_by,
    seen,
    diversity,
    promote: promote && `{"where":${promote},"share":${share}}`,
    properties: [...sampleProperties.keys()].filter(isNamed),
  };
}

export function WhereField({ label, name }) {
  const example = ([property, value]) =>
    JSON.stringify({ [property]: typeof value === "number" ? { lte: value } : value });
  const suggestions = [...useSampleProperties()].map(example);
  return html`
    <${Field} label=${label} name=${name} suggestions=${suggestions}
      placeholder=${suggestions[0] ?? '{"published_at":{"gte":"2025-01-01"}}'} />`;
}

/** `children` is the field that says whose list it is. */
export function ListControls({ hasRatings, children }) {
  const rankings = hasRatings ? [...RANKINGS, ["rating", "Predicted rating"]] : RANKINGS;
  return html`
    <div class="controls">
      <div class="wide">${children}</div>
      <${Select} label="Rank by" name="rank_by" options=${rankings} />
      <${Select} label="Seen items" name="seen" options=${SEEN} />
      <${Select} label="Diversity" name="diversity" options=${DIVERSITIES} />
      <${TagField} label="Only the tag" />
      <div class="wide"><${WhereField} label="Only where" name="where" /></div>
      <div class="wide"><${WhereField} label="Promote where" name="promote" /></div>
      <${Select} label="Promoted share" name="share" options=${SHARES} />
      <button class="primary">Show</button>
    </div>`;
}
