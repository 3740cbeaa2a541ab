import { call, curl, followModel, get } from "./api.js";
import { lines } from "./charts.js";
import { ago, card, count, fill, fixed, h, heading, muted } from "./dom.js";
import { describe, notices, strongerBaseline } from "./overview.js";

export function models(page, _params, signal) {
  async function draw(model) {
    const { versions } = await get("model/versions");
    const action = (id, text, request, style = "") => {
      const onclick = async () => {
        await call(...request);
        await draw(await get("model"));
      };
      return h(`button.${style}`, { id, onclick }, text);
    };
    const pinButton = ({ version, active }) =>
      active && model.pinned
        ? action(`pin-${version}`, "Release", ["DELETE", "model/pin"])
        : action(`pin-${version}`, "Pin", ["PUT", "model/pin", { version }]);
    fill(page,
      heading("Models", describe(model), action("train", "Train now", ["POST", "model/train"], "primary")),
      notices(model),
      card("Versions", versions.length ? table(versions, pinButton) : muted("None yet."), curl("model/versions")),
      versions.length > 0 && charts(versions.toReversed(), model.active ?? versions[0]));
  }
  return followModel(signal, draw);
}

function table(versions, pinButton) {
  const columns = {
    Version: (v) => [`${v.version} `, v.active && h("span.badge", "serving"), v.held_back && h("span.badge.bad", { title: v.held_back }, "held back")],
    Model: (v) => v.model,
    Trained: (v) => h("time", { title: v.trained_at }, ago(v.age_seconds)),
    Took: (v) => `${fixed(v.training_seconds, 1)} s`,
    Rows: (v) => count(v.data.ratings + v.data.events),
    "NDCG@10": (v) => fixed(v.report_card.ndcg_at_10),
    RMSE: (v) => fixed(v.report_card.rmse),
    "": pinButton,
  };
  return h("div.scroll", h("table",
    h("thead", h("tr", Object.keys(columns).map((name) => h("th", name)))),
    h("tbody", versions.map((v) => h("tr", Object.values(columns).map((cell) => h("td", cell(v))))))));
}

function charts(versions, shown) {
  const score = (name) => versions.map((v) => [v.version, v.report_card[name]]);
  const baseline = versions.map((v) => [v.version, strongerBaseline(v.report_card)[1]]);
  const curve = (name) => shown.learning_curve.map((point) => [point.step, point[name]]);
  return h("div.columns",
    card("Lists over time", muted("NDCG@10. Higher is better."),
      lines("version", { Predilect: score("ndcg_at_10"), "Best of popular and trending": baseline })),
    card("Predicted ratings over time", muted("RMSE. Lower is better."),
      lines("version", { Predilect: score("rmse"), "Biases only": score("biases_only_rmse") })),
    card(`Learning curve of version ${shown.version}`, muted("RMSE as training went on."),
      lines("step", { Training: curve("train_rmse"), Validation: curve("validation_rmse") })),
    card(`Settings of version ${shown.version}`,
      h("pre", JSON.stringify({ model: shown.settings, ranker: shown.ranker_settings }, null, 2))));
}
