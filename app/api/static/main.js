// The frame around the views. It follows `GET /model` for all of them.

import { OutageNotice, useApi } from "./api.js";
import { KeyDialog, apiKey, askForKey } from "./key.js";
import { html, render, useLayoutEffect, useRef } from "./lib.js";
import { ImportNotice } from "./load/upload.js";
import { Loaded } from "./parts.js";
import { place } from "./router.js";
import { Items } from "./views/items.js";
import { Models } from "./views/models.js";
import { Overview } from "./views/overview.js";
import { Results } from "./views/results.js";
import { TryIt } from "./views/try.js";
import { Users } from "./views/users.js";

const VIEWS = [
  { name: "overview", title: "Overview", View: Overview },
  { name: "results", title: "Results", View: Results },
  { name: "try", title: "Try it", View: TryIt },
  { name: "users", title: "Users", View: Users },
  { name: "items", title: "Items", View: Items },
  { name: "models", title: "Models", View: Models },
];

function App() {
  const here = place.use();
  const { name, View } = VIEWS.find((view) => view.name === here.view) ?? VIEWS[0];
  const model = useApi("model", { everySeconds: 1 });
  const main = useRef();
  useLayoutEffect(() => {
    scrollTo(0, here.scroll);
    // The link that led here is gone, and the keyboard would start again from the top.
    if (document.activeElement === document.body) main.current.focus({ preventScroll: true });
  }, [here]);

  return html`
    <header>
      <a class="brand" href="#overview">
        <img src="static/icon.svg" alt="" width="24" height="24" />Predilect
      </a>
      <nav aria-label="Views">
        ${VIEWS.map((view) => html`
          <a href="#${view.name}" aria-current=${view.name === name ? "page" : null}>${view.title}</a>`)}
      </nav>
      <div class="aside">
        ${apiKey.use() && html`<button onClick=${() => askForKey()}>Change key</button>`}
        <a href="docs">API docs</a>
      </div>
    </header>
    <main ref=${main} tabindex="-1">
      <${Loaded} reply=${model}>${(data) => html`<${View} model=${data} params=${here.params} />`}<//>
    </main>
    <div class="banners">
      ${name !== "overview" && html`<${ImportNotice} />`}
      <${OutageNotice} />
    </div>
    <${KeyDialog} />`;
}

render(html`<${App} />`, document.body);
