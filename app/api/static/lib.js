// Preact with HTM's templates. Values in a template become text or attributes, never markup.

import { useLayoutEffect, useState } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export { useEffect, useId, useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
export { render } from "./vendor/preact.js";
export const html = htm.bind(h);

/** A value that outlives views. A component that calls `use` is drawn again when it is `set`. */
export class Shared {
  #listeners = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  use() {
    const [, setValue] = useState(this.value);
    useLayoutEffect(() => {
      this.#listeners.add(setValue);
      return () => this.#listeners.delete(setValue);
    }, []);
    return this.value;
  }
}
