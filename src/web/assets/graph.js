// @ts-check
// Draws the graph of stages, from left to right. Each stage is a link that narrows the page to it.

const STAGE_BOX = { height: 76, padding: 10, leastWidth: 168, characterWidth: 7.4 };
const GRAPH_GAPS = { column: 56, row: 14, margin: 16 };

/**
 * A place in a column. It holds a stage, or lets the lines from an earlier stage pass between the stages here.
 * @typedef {object} Slot
 * @property {Stage | null} stage
 * @property {{slot: Slot, isSideFile: boolean}[]} sources In the column before.
 * @property {number} height
 * @property {number} x
 * @property {number} y The middle.
 * @property {number} width
 */

/** @param {Stage} stage */
function stagesReadBy(stage) {
  return [...new Set([...stage.reads, ...stage.sideFiles])];
}

/** Each stage comes after those that it reads. @param {Stage[]} stages In that order already. */
function assignColumns(stages) {
  /** @type {Map<string, number>} */
  const columns = new Map();
  /** @param {string} name */
  const columnOf = (name) => columns.get(name) ?? -1;
  for (const stage of stages) columns.set(stage.name, 1 + Math.max(-1, ...stagesReadBy(stage).map(columnOf)));
  // A stage that reads only files goes just before its first reader, which keeps its lines short.
  for (const { name } of stages.filter((stage) => columnOf(stage.name) === 0)) {
    const readers = stages.filter((stage) => stagesReadBy(stage).includes(name));
    if (readers.length) columns.set(name, Math.max(0, Math.min(...readers.map((it) => columnOf(it.name))) - 1));
  }
  return columnOf;
}

/** Returns the columns of slots, with their sources but not yet their positions. @param {Stage[]} stages */
function assignSlots(stages) {
  const columnOf = assignColumns(stages);
  /** By the name of the stage that a slot holds or lets pass. @type {Map<string, Slot>[]} */
  const columns = Array.from({ length: 1 + Math.max(...stages.map(({ name }) => columnOf(name))) }, () => new Map());
  /** @param {string} name @param {number} column @returns {Slot} */
  const slotFor = (name, column) => {
    let slot = columns[column].get(name);
    if (!slot) {
      const readers = stages.filter((stage) => columnOf(stage.name) > column);
      const isSideFile = !readers.some((stage) => stage.reads.includes(name));
      const sources = [{ slot: slotFor(name, column - 1), isSideFile }];
      slot = { stage: null, sources, height: 0, x: 0, y: 0, width: 0 };
      columns[column].set(name, slot);
    }
    return slot;
  };
  for (const stage of stages) {
    const column = columnOf(stage.name);
    const sources = stagesReadBy(stage)
      .filter((name) => columnOf(name) < column && columns[columnOf(name)]?.has(name))
      .map((name) => ({ slot: slotFor(name, column - 1), isSideFile: !stage.reads.includes(name) }));
    columns[column].set(stage.name, { stage, sources, height: STAGE_BOX.height, x: 0, y: 0, width: 0 });
  }
  return columns.map((column) => [...column.values()]);
}

/** Puts each slot level with its sources, as far as its neighbours allow. @param {Slot[]} column */
function stackColumn(column) {
  /** @param {Slot} slot */
  const wanted = ({ sources }) =>
    sources.length ? sources.reduce((sum, { slot }) => sum + slot.y, 0) / sources.length : Number.MAX_VALUE;
  let top = GRAPH_GAPS.margin;
  for (const slot of column.toSorted((a, b) => wanted(a) - wanted(b))) {
    slot.y = Math.max(top + slot.height / 2, slot.sources.length ? wanted(slot) : 0);
    top = slot.y + slot.height / 2 + GRAPH_GAPS.row;
  }
}

/** @param {Stage[]} stages */
function layOutGraph(stages) {
  const { padding, leastWidth, characterWidth } = STAGE_BOX;
  const columns = assignSlots(stages);
  let x = GRAPH_GAPS.margin;
  for (const column of columns) {
    // The name shares its line with the mark of an output.
    const characters = Math.max(...column.map(({ stage }) => (stage ? stage.name.length + (stage.output ? 7 : 0) : 0)));
    const width = Math.max(leastWidth, Math.ceil(characters * characterWidth) + 2 * padding);
    for (const slot of column) Object.assign(slot, { x, width });
    stackColumn(column);
    x += width + GRAPH_GAPS.column;
  }
  const slots = columns.flat();
  const height = Math.max(...slots.map((slot) => slot.y + slot.height / 2)) + GRAPH_GAPS.margin;
  return { slots, width: x - GRAPH_GAPS.column + GRAPH_GAPS.margin, height };
}

/** The lines that lead into a slot. @param {Slot} slot */
function graphEdges({ stage, sources, x, y, width }) {
  const end = stage ? x - 6 : x;
  const lines = sources.map(({ slot: from, isSideFile }) => {
    const start = from.x + from.width;
    const middle = (start + end) / 2;
    const d = `M${start} ${from.y}C${middle} ${from.y} ${middle} ${y} ${end} ${y}${stage ? "" : `h${width}`}`;
    return svg("path", { class: isSideFile ? "edge side-file" : "edge", d });
  });
  return [...lines, stage && lines.length > 0 && svg("path", { class: "arrow", d: `M${x} ${y}l-7-4v8Z` })];
}

/** @type {Record<string, string>} */
const STAGE_ICONS = { Running: "●", Succeeded: "✓", Failed: "✕", Stopped: "⊘" };

/** The share of the latest round's tasks that are done. @param {Stage} stage */
function stageShareDone({ state, maps, reduces }) {
  const counts = [maps, reduces].flatMap((fraction) => parseTaskCount(fraction) ?? []);
  const total = counts.reduce((sum, count) => sum + count.total, 0);
  if (!total) return state === "Succeeded" ? 1 : 0;
  return clamp(counts.reduce((sum, count) => sum + count.done, 0) / total, 0, 1);
}

/** @param {Slot} slot @param {Stage} stage @param {boolean} isChosen */
function stageBox({ x, y, width, height }, stage, isChosen) {
  const { name, state, round, repeat, maps, reduces, output } = stage;
  const left = STAGE_BOX.padding;
  const right = width - STAGE_BOX.padding;
  const tasks = [["maps", maps], ["reduces", reduces]]
    .filter(([, fraction]) => parseTaskCount(fraction)?.total)
    .map((words) => words.join(" "))
    .join(" · ");
  const rounds = round ? `round ${round}` : repeat && "repeats";
  const sources = stagesReadBy(stage);
  const label = [name, state, rounds, tasks, sources.length && `reads ${sources.join(" and ")}`].filter(Boolean);
  const link = {
    href: scopeHref(isChosen ? null : name, null), class: "stage", transform: `translate(${x} ${y - height / 2})`,
    "data-key": name, "data-state": state, "aria-current": isChosen && "true", "aria-label": label.join(", "),
  };
  // Text that is too long for the box is squeezed, since SVG neither wraps nor clips it.
  const squeezed = tasks.length * 5.9 > right - left && { textLength: right - left, lengthAdjust: "spacingAndGlyphs" };
  return svg("a", link,
    svg("rect", { class: "box", width, height, rx: 8 }),
    svg("text", { class: "name", x: left, y: 20 }, name),
    output && svg("text", { class: "aside", x: right, y: 20 }, "output"),
    svg("text", { class: "verdict", x: left, y: 38 }, `${STAGE_ICONS[state] ?? "○"} ${state}`),
    rounds && svg("text", { class: "aside", x: right, y: 38 }, rounds),
    svg("text", { x: left, y: 55, ...squeezed }, tasks),
    svg("rect", { class: "track", x: left, y: 63, width: right - left, height: 4, rx: 2 }),
    svg("rect", { class: "done", x: left, y: 63, width: (right - left) * stageShareDone(stage), height: 4, rx: 2 }));
}

/** @param {Stage[]} stages At least one. @param {Stage | undefined} chosen */
function drawGraph(stages, chosen) {
  const { slots, width, height } = layOutGraph(stages);
  return svg("svg", { class: "graph", width, height, role: "group", "aria-label": "The graph of stages" },
    svg("g", { "aria-hidden": "true" }, ...slots.flatMap(graphEdges)),
    ...slots.map((slot) => slot.stage && stageBox(slot, slot.stage, slot.stage === chosen)));
}
