// @ts-check
// The list of jobs.

const LIST_POLL_MS = 5000;
const JOBS_PER_PAGE = 50;
const PHASES = ["New", "Submitted", "Accepted", "Running", "Committing", "Succeeded", "Failed", "Killed", "Suspended"];

/** @type {Column<Summary>[]} */
const JOB_COLUMNS = [
  { title: "Name", style: "job-name", cell: jobNameCell },
  { title: "Namespace", cell: (job) => job.namespace },
  { title: "Phase", cell: (job) => stateBadge(job.phase) },
  { title: "Progress", cell: jobProgressCell },
  { title: "Maps", style: "number", cell: (job) => formatTaskCount(job.maps) },
  { title: "Reduces", style: "number", cell: (job) => formatTaskCount(job.reduces) },
  { title: "Started", cell: (job) => formatTime(job.startTime) },
  { title: "Duration", style: "number", cell: (job) => formatJobDuration(job, Date.now()) },
  { title: "Message", style: "rest muted", cell: (job) => clipped(job.message) },
];

/** @param {Summary} job */
function jobNameCell(job) {
  const run = job.runNumber ?? 1;
  return [el("a", { href: jobHref(job) }, job.name), run > 1 && tag(`run ${run}`), job.deleted && tag("deleted")];
}

/** @param {Summary} job */
function jobProgressCell(job) {
  if (!job.progress) return NO_VALUE;
  return [progressBar(parseFloat(job.progress) / 100, "Progress", isFinished(job) ? "idle" : undefined), job.progress];
}

/** @param {AbortSignal} signal Aborts when the reader leaves. @returns {View} */
function createListView(signal) {
  /** @type {Summary[] | null} */
  let jobs = null;
  const count = el("span", { class: "muted grow" }, "Loading…");
  const search = createSearchBox("Filter by name or message");
  const namespaces = createSelect("namespace", "Namespace", "All namespaces");
  const phases = createSelect("phase", "Phase", "All phases");
  const table = createPagedTable(JOB_COLUMNS, jobPath, JOBS_PER_PAGE);

  function render() {
    const words = search.show();
    const namespace = namespaces.show([...new Set(jobs?.map((job) => job.namespace))].sort());
    const phase = phases.show(PHASES);
    if (!jobs) return;
    const matches = jobs.filter((job) =>
      (!namespace || job.namespace === namespace) &&
      (!phase || job.phase === phase) &&
      containsWords(words, [`${job.namespace}/${job.name}`, job.message]));
    patch(count, matches.length < jobs.length && `${formatCount(matches.length)} of `, plural(jobs.length, "job"));
    table.show(matches, jobs.length ? "No job matches these filters." : "No jobs yet. Start one with kmr submit.");
  }

  async function refresh() {
    jobs = await fetchJobs(signal);
    render();
    return true;
  }

  render();
  poll(LIST_POLL_MS, signal, refresh, (problem) => {
    if (!jobs) patch(count);
    showLoadResult(problem);
  });
  const tools = [count, search.element, namespaces.element, phases.element];
  return { element: card("Jobs", tools, table.element), onQueryChange: render };
}
