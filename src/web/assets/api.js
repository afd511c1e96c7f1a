// @ts-check
// Fetches data from the server, or takes it from the page itself when the page is a saved file.

/** @type {{report: JobReport, logs: Record<string, string>} | null} */
const standalone = JSON.parse(byId("data").textContent ?? "null");

const TOKEN_KEY = "kmr-token";
const ANSWER_TIMEOUT_MS = 60_000;

function savedToken() {
  return standalone ? null : sessionStorage.getItem(TOKEN_KEY);
}

/** @param {string | null} token */
function saveToken(token) {
  if (token) sessionStorage.setItem(TOKEN_KEY, token);
  else sessionStorage.removeItem(TOKEN_KEY);
}

class ApiError extends Error {
  /** @param {number} status Zero when there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
function errorText(error) {
  return error instanceof Error ? error.message : String(error);
}

/** Returns the body. A 401 also raises "unauthorized" on the window. @param {string} url @param {AbortSignal} signal */
async function fetchText(url, signal) {
  const token = savedToken();
  // A dead port-forward can hang instead of refusing, which would stop the polling for good.
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), ANSWER_TIMEOUT_MS);
  let response, body;
  try {
    response = await fetch(url, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      cache: "no-store",
      signal: AbortSignal.any([signal, silence.signal]),
    });
    clearTimeout(timer); // A large report may take longer than that to arrive.
    body = await response.text();
  } catch {
    throw new ApiError(0, "Cannot reach the server. If you opened this page with kmr ui, check that it still runs.");
  }
  signal.throwIfAborted();
  if (response.ok) return body;
  const message = body.trim() || `The server answered ${response.status}.`;
  if (response.status === 401) dispatchEvent(new CustomEvent("unauthorized", { detail: message }));
  throw new ApiError(response.status, message);
}

/** @param {AbortSignal} signal @returns {Promise<Summary[]>} */
async function fetchJobs(signal) {
  return JSON.parse(await fetchText("api/jobs", signal));
}

/** @param {JobName} job @param {Query} query */
function reportUrl(job, query) {
  return withQuery(`api/jobs/${jobPath(job)}`, query);
}

/** @param {JobName} job @param {Query} query @param {AbortSignal} signal @returns {Promise<JobReport>} */
async function fetchReport(job, query, signal) {
  return standalone ? standalone.report : JSON.parse(await fetchText(reportUrl(job, query), signal));
}

/** Empty if the attempt wrote nothing. @param {Summary} job @param {string} attemptId @param {AbortSignal} signal */
async function fetchLog(job, attemptId, signal) {
  if (standalone) return Object.hasOwn(standalone.logs, attemptId) ? standalone.logs[attemptId] : "";
  const url = withQuery(`api/jobs/${jobPath(job)}/logs/${encodeURIComponent(attemptId)}`, { run: job.runNumber });
  try {
    return await fetchText(url, signal);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return "";
    throw error;
  }
}

/**
 * Runs `step` now, and again after each interval until it returns false or `signal` aborts. A step that fails is
 * tried again, and a hidden tab waits until it is shown.
 * @param {number} intervalMs
 * @param {AbortSignal} signal
 * @param {() => Promise<boolean>} step
 * @param {(problem: string | null) => void} onResult
 */
async function poll(intervalMs, signal, step, onResult) {
  while (!signal.aborted) {
    let again = true;
    let problem = null;
    try {
      again = await step();
    } catch (error) {
      problem = errorText(error);
    }
    if (signal.aborted) return;
    onResult(problem);
    if (!again) return;
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}

/** Shows or clears the banner above the view, once the view has done what it can. @param {string | null} problem */
function showLoadResult(problem) {
  patch(byId("problem"), problem && el("p", { class: "notice error" }, multiline(problem)));
  document.body.dataset.ready = "true";
}
