// One request to the public API. Addresses are relative, so the dashboard works under any prefix.

const TOO_LARGE_FOR_PROXY =
  "A proxy finds this too large. Raise its limit, which in nginx is client_max_body_size, or use predilect import.";

/** An address with encoded ids, as in path`users/${id}/ratings`. */
export const path = (parts, ...ids) => String.raw({ raw: parts }, ...ids.map(encodeURIComponent));

/** From an object. Empty values are left out, and an array repeats its name. */
export function query(values) {
  const pairs = Object.entries(values)
    .flatMap(([name, value]) => [value].flat().map((one) => [name, one]))
    .filter(([, value]) => value);
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** The API's refusal, or a failure on the way to it, which has no `status`. */
export class Failure extends Error {
  constructor({ detail, status, errors = [], fixes = [] }) {
    super(detail);
    Object.assign(this, { status, errors, fixes });
  }

  get mayPass() {
    return !this.status || this.status >= 500;
  }
}

/** A browser refuses to send a folder, or a file that has changed since it was chosen. */
async function checkReadable(file) {
  try {
    await file.stream().getReader().read();
  } catch {
    const detail = "The file has changed since you chose it, or is a folder. Cancel, and choose a file again.";
    throw new Failure({ detail, status: 400 });
  }
}

/** `body` is a File, or goes as JSON. */
export async function send({ method = "GET", address, body, signal }, key) {
  const isFile = body instanceof File;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  if (key) headers["X-API-Key"] = key;
  let reply, text;
  try {
    const content = isFile ? body : JSON.stringify(body);
    reply = await fetch(address, { method, headers, body: content, signal });
    text = await reply.text();
  } catch {
    if (isFile) await checkReadable(body);
    throw new Failure({ detail: "The server does not answer." });
  }
  const type = reply.headers.get("Content-Type");
  if (reply.status === 204) return null;
  if (type?.startsWith("application/problem+json")) throw new Failure(JSON.parse(text));
  if (reply.ok && type?.startsWith("application/json")) return JSON.parse(text);
  if (reply.status === 413) throw new Failure({ detail: TOO_LARGE_FOR_PROXY, status: 413 });
  throw new Failure({ detail: `A proxy answered ${reply.status} in place of the server.` });
}
