// @ts-check
// The page of one run of a job.

const JOB_POLL_MS = 2000;

/** A link to the report as JSON. @param {JobName} job @param {string} run @param {AbortSignal} signal */
function createJsonLink(job, run, signal) {
  const url = reportUrl(job, { run });
  if (!standalone && !savedToken()) return el("a", { class: "button", href: url }, "JSON");
  // A link cannot carry a token, and a saved page has no server.
  return button("Download JSON", async () => {
    try {
      const json = standalone ? JSON.stringify(standalone.report) : await fetchText(url, signal);
      const href = URL.createObjectURL(new Blob([json], { type: "application/json" }));
      el("a", { href, download: `${job.name}.json` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      if (!signal.aborted) showLoadResult(errorText(error));
    }
  });
}

/**
 * A job that is deleted and applied again starts at run 1 too, so the time counts.
 * @param {Summary} a
 * @param {Summary} b
 */
function isSameRun(a, b) {
  return a.runNumber === b.runNumber && a.startTime === b.startTime;
}

/**
 * @param {JobName} job
 * @param {string} run Empty for the latest.
 * @param {AbortSignal} signal Aborts when the reader leaves.
 * @returns {View}
 */
function createJobView(job, run, signal) {
  /** @type {JobReport | null} */
  let report = null;
  let attempts = new RunAttempts();

  const heading = el("div", { class: "heading grow" });
  const runs = el("nav", { class: "runs", "aria-label": "Runs" });
  const leading = el("div", { class: "stack" });
  const timeline = new Timeline(signal);
  const table = createAttemptTable();
  const reducers = new ReducerChart(signal);
  const counters = el("div", { class: "stack" });
  const records = el("div", { class: "stack" });
  const spec = el("pre", { tabindex: 0 });
  const specCard = el("details", { class: "card" }, el("summary", {}, el("h2", {}, "Spec")), spec);
  const log = createLogPanel(signal);
  const placeholder = el("p", { class: "empty" }, "Loading…");
  const content = el("div", { class: "stack", hidden: true },
    el("div", { class: "title" }, heading, runs, createJsonLink(job, run, signal)),
    leading, timeline.element, table.element,
    el("div", { class: "columns" }, counters, el("div", { class: "stack" }, reducers.element, records, specCard)));

  /** Draws the parts whose rows or links depend on the query. */
  async function renderQuery() {
    if (!report) return;
    patch(leading, ...leadingSections(report));
    table.show(attempts.all);
    reducers.show(report.job, attempts.all);
    await log.show(report.job, attempts.all);
  }

  /** @param {JobReport} latest */
  async function render(latest) {
    report = latest;
    placeholder.remove();
    content.hidden = false;
    timeline.element.hidden = table.element.hidden = !attempts.all.length;
    specCard.hidden = !report.spec;
    document.title = showControls(`${report.job.name} · ${report.job.phase} · kmr`);
    patch(heading, ...jobHeading(report));
    patch(runs, ...runLinks(report));
    patch(counters, countersSection(report));
    patch(records, appMastersSection(report), commitSection(report));
    patch(spec, multiline(report.spec));
    timeline.show(report, attempts.all);
    await renderQuery();
  }

  async function refresh() {
    const from = attempts.ended.length;
    let latest = await fetchReport(job, { run, from }, signal);
    if (report && !isSameRun(report.job, latest.job)) {
      if (from > 0) latest = await fetchReport(job, { run }, signal);
      attempts = new RunAttempts();
    }
    attempts.add(latest);
    await render(latest);
    return !standalone && !isFinished(latest.job);
  }

  poll(JOB_POLL_MS, signal, refresh, (problem) => {
    placeholder.remove();
    showLoadResult(problem);
  });
  return { element: el("div", {}, placeholder, content, log.element), onQueryChange: renderQuery };
}
