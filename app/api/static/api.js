// How views call the API. Keys, time limits, retries and the notice of an outage are handled here.

import { send } from "./http.js";
import { apiKey, askForKey } from "./key.js";
import { Shared, html, useEffect, useState } from "./lib.js";

// Each retry waits longer for its answer, since the server may only be slow.
const PATIENCE_SECONDS = [8, 16, 40];
const PAUSE_SECONDS = [1, 2, 4];
const MAX_REMEMBERED = 1000;

const retrying = new Shared(new Map()); // why each request that is being retried has failed
const round = new Shared(0);
const remembered = new Map(); // earlier replies, so that Back shows a whole page at once

/** Asks again for all that is on the page. */
export const reloadAll = () => round.set(round.value + 1);

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
const nthOrLast = (values, place) => values[place] ?? values.at(-1);

/** Asks for a key where one is needed, and then sends the request again. */
export async function call(request) {
  const key = apiKey.value;
  try {
    return await send(request, key);
  } catch (failure) {
    const needsFullKey = Boolean(failure.status === 403 && key && request.method);
    if (failure.status !== 401 && !needsFullKey) throw failure;
    if (key === apiKey.value && !(await askForKey(needsFullKey))) throw failure;
    return call({ ...request, signal: undefined }); // its time ran out while the key was typed
  }
}

/** Gives `{ data }` or `{ refusal }`, however many tries it takes, or nothing once `leaving`. */
export async function untilAnswered(request, leaving = new AbortController().signal) {
  const forget = () => retrying.value.delete(request) && retrying.set(new Map(retrying.value));
  leaving.addEventListener("abort", forget);
  try {
    for (let tries = 0; !leaving.aborted; tries++) {
      const timeout = AbortSignal.timeout(1000 * nthOrLast(PATIENCE_SECONDS, tries));
      try {
        return { data: await call({ ...request, signal: AbortSignal.any([leaving, timeout]) }) };
      } catch (failure) {
        if (!failure.mayPass) return { refusal: failure };
        if (!leaving.aborted) retrying.set(new Map(retrying.value).set(request, failure.message));
      }
      await pause(nthOrLast(PAUSE_SECONDS, tries));
    }
  } finally {
    leaving.removeEventListener("abort", forget);
    forget();
  }
}

/**
 * `{ data }` or `{ refusal }` for an address, which may be null. With a `body` it is a POST.
 * Until the answer comes, `data` is an earlier reply, and `isStale` if that was to another request.
 */
export function useApi(address, { body, everySeconds } = {}) {
  const name = address && JSON.stringify([address, body]);
  const [latest, setLatest] = useState({});

  async function follow(leaving) {
    const request = { address, body, method: body && "POST" };
    while (true) {
      const outcome = await untilAnswered(request, leaving);
      if (leaving.aborted) return;
      remembered.delete(name);
      remembered.set(name, outcome.data);
      if (remembered.size > MAX_REMEMBERED) remembered.delete(remembered.keys().next().value);
      setLatest({ name, ...outcome });
      const seconds = outcome.data?.degraded ? PAUSE_SECONDS.at(-1) : everySeconds;
      if (outcome.refusal || !seconds) return;
      await pause(seconds);
    }
  }

  useEffect(() => {
    const leaving = new AbortController();
    if (name) follow(leaving.signal);
    return () => leaving.abort();
  }, [name, round.use(), apiKey.use()]);

  if (!name) return {};
  if (latest.name === name) return latest;
  const data = remembered.get(name);
  return data ? { data } : { data: latest.data, isStale: true };
}

/** For buttons that change something. `run` sends its requests in order, even once the view is left. */
export function useAction() {
  const [refusal, setRefusal] = useState(null);
  const [waiting, setWaiting] = useState(0);
  const [own] = useState({ queue: Promise.resolve() });

  async function run(request) {
    setWaiting((count) => count + 1);
    own.queue = own.queue.then(() => untilAnswered(request));
    setRefusal((await own.queue)?.refusal);
    reloadAll();
    await pause(1); // until the page shows what has changed
    setWaiting((count) => count - 1);
  }
  return { refusal, isBusy: waiting > 0, run };
}

export function OutageNotice() {
  const [cause] = retrying.use().values();
  return cause && html`<p class="banner bad" role="alert">${cause} Trying again…</p>`;
}
