// @ts-check
// The state of the page lives in the hash, "#/namespace/name?query", so that any state can be linked to.

function splitHash() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: new URLSearchParams(query.join("?")) };
}

/** The job that the address names, or null for the list. @returns {JobName | null} */
function routedJob() {
  const [, namespace, name] = splitHash().path.split("/").map(decodeSegment);
  return namespace && name ? { namespace, name } : null;
}

/** @param {string} segment */
function decodeSegment(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment; // A stray "%": the server will say that there is no such job.
  }
}

/** @param {string} key */
function queryValue(key) {
  return splitHash().query.get(key) ?? "";
}

/** @typedef {Record<string, string | number | null>} Query Empty values are left out. */

/** @param {string} path @param {Query} query */
function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([key, value]) => (value ? [[key, String(value)]] : []));
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/** @param {JobName} job */
function jobPath(job) {
  return `${encodeURIComponent(job.namespace)}/${encodeURIComponent(job.name)}`;
}

/** @param {JobName} job @param {Query} [query] */
function jobHref(job, query = {}) {
  return withQuery(`#/${jobPath(job)}`, query);
}

/** The current address with some of its query changed. @param {Query} changes */
function hrefWith(changes) {
  const { path, query } = splitHash();
  return withQuery(`#${path}`, { ...Object.fromEntries(query), ...changes });
}

/** Changes the query without adding to the browser's history. @param {Query} changes */
function replaceQuery(changes) {
  location.replace(hrefWith(changes));
}

/** @param {string} attemptId */
function logLink(attemptId, label = attemptId) {
  return el("a", { href: hrefWith({ log: attemptId }), title: `Open the log of ${showControls(attemptId)}` }, label);
}

/** @param {string} attemptId */
function openLog(attemptId) {
  location.hash = hrefWith({ log: attemptId });
}
