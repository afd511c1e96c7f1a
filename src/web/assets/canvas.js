// @ts-check
// What the charts share.

/** @typedef {CanvasRenderingContext2D} Pen */
/** @typedef {{x: number, y: number}} Point */

/** The style sheet's colours, so that the charts follow the light or dark scheme. */
function chartColors() {
  const style = getComputedStyle(document.documentElement);
  /** @param {string} name */
  const color = (name) => style.getPropertyValue(`--${name}`);
  return {
    text: color("text"), muted: color("muted"), line: color("line"), surface: color("surface"), onBar: color("on-bar"),
    map: color("map"), merge: color("merge"), reduce: color("reduce"), failed: color("failed"), killed: color("killed"),
  };
}

/** @typedef {ReturnType<typeof chartColors>} Colors */

/**
 * Clears a canvas and sizes it for the screen.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
function startDrawing(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = /** @type {Pen} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

const DARK_SCHEME = matchMedia("(prefers-color-scheme: dark)");

/**
 * Calls `draw` when the width of `box` or the colour scheme changes.
 * @param {HTMLElement} box @param {AbortSignal} signal @param {() => void} draw
 */
function redrawOnChange(box, signal, draw) {
  let width = 0;
  const observer = new ResizeObserver(() => {
    if (box.clientWidth !== width) requestAnimationFrame(draw);
    width = box.clientWidth;
  });
  observer.observe(box);
  signal.addEventListener("abort", () => observer.disconnect());
  DARK_SCHEME.addEventListener("change", draw, { signal });
}

/** @param {HTMLElement} element @param {MouseEvent} event @returns {Point} */
function pointIn(element, event) {
  const box = element.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

/**
 * Describes the attempt under the pointer. Returns the tooltip, for the caller to put in the page.
 * @param {HTMLCanvasElement} canvas
 * @param {(point: Point) => TaskAttempt | undefined} attemptAt
 */
function createAttemptTooltip(canvas, attemptAt) {
  const tooltip = el("div", { class: "tooltip", hidden: true });
  const gap = 14;
  canvas.addEventListener("pointermove", (event) => {
    const attempt = event.buttons ? undefined : attemptAt(pointIn(canvas, event));
    tooltip.hidden = !attempt;
    canvas.classList.toggle("clickable", Boolean(attempt));
    if (!attempt) return;
    patch(tooltip, el("strong", { class: "code" }, attempt.id), attemptFacts(attempt, "pairs"),
      attempt.message && el("p", { class: "excerpt" }, attempt.message), muted("Click to open the log"));
    const fitsRight = event.clientX + 2 * gap + tooltip.offsetWidth < innerWidth;
    const fitsBelow = event.clientY + gap + tooltip.offsetHeight < innerHeight;
    tooltip.style.left = `${Math.max(0, event.clientX + (fitsRight ? gap : -gap - tooltip.offsetWidth))}px`;
    tooltip.style.top = `${Math.max(0, event.clientY + (fitsBelow ? gap : -gap - tooltip.offsetHeight))}px`;
  });
  for (const type of ["pointerleave", "pointerdown", "wheel"]) {
    canvas.addEventListener(type, () => (tooltip.hidden = true), { passive: true });
  }
  return tooltip;
}
