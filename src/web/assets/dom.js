// @ts-check
// Builds and updates elements. All data is untrusted, so strings only ever become text nodes.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes False and null are left out. */

/** @param {Child[]} children */
function toNodes(children) {
  return children.flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(showControls(child)) : child));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (value != null && value !== false) element.setAttribute(key, value === true ? "" : String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/** Text that keeps its line breaks and tabs, which a plain string child shows as pictures. @param {string} text */
function multiline(text) {
  return new Text(showControls(text, "\n\t"));
}

/**
 * Gives `parent` these children by changing only what differs, so that a refresh keeps focus, selection and scroll.
 * Children with a `data-key` are matched by it, and the rest in order. An old element may stand in for a new one,
 * so the children must not carry listeners.
 * @param {Element} parent
 * @param {Child[]} children
 */
function patch(parent, ...children) {
  patchChildren(parent, toNodes(children));
}

/** @param {Element} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  /** @param {Node} node */
  const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const node of parent.childNodes) {
    const alike = unused.get(identity(node));
    if (alike) alike.push(node);
    else unused.set(identity(node), [node]);
  }
  const result = wanted.map((node) => {
    const old = unused.get(identity(node))?.shift();
    if (old) patchNode(old, node);
    return old ?? node;
  });
  // Removing first leaves the others in place: a node that is moved loses its focus.
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of result) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} old @param {Node} wanted */
function patchNode(old, wanted) {
  if (old.isEqualNode(wanted)) return;
  if (old instanceof Text && wanted instanceof Text) {
    // Appending keeps a selection in a growing log.
    if (wanted.data.startsWith(old.data)) old.appendData(wanted.data.slice(old.length));
    else old.data = wanted.data;
  } else if (old instanceof Element && wanted instanceof Element) {
    for (const key of old.getAttributeNames()) if (!wanted.hasAttribute(key)) old.removeAttribute(key);
    for (const { name, value } of wanted.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    patchChildren(old, [...wanted.childNodes]);
  }
}

/** @param {string} label @param {() => void} onClick */
function button(label, onClick) {
  const element = el("button", { type: "button" }, label);
  element.addEventListener("click", onClick);
  return element;
}

/** A titled card. @param {string} title @param {Child[]} tools Shown beside the title. @param {Child[]} body */
function card(title, tools, ...body) {
  return el("section", { class: "card", "data-key": title }, el("header", {}, el("h2", {}, title), ...tools), ...body);
}

/** A job's phase, a stage's state or an attempt's outcome. @param {string} state */
function stateBadge(state) {
  return el("span", { class: "state", "data-state": state }, state);
}

/** @param {string} text */
function tag(text) {
  return el("span", { class: "tag" }, text);
}

/** @param {string} text */
function muted(text) {
  return el("span", { class: "muted" }, text);
}

/** @param {number} fraction From 0 to 1. @param {string} label @param {string} [style] A class name. */
function progressBar(fraction, label, style) {
  return el("progress", { value: clamp(fraction || 0, 0, 1), "aria-label": label, class: style });
}

/** Labelled values, leaving out the empty ones. @param {[string, Child][]} pairs */
function facts(pairs, style = "facts") {
  const present = pairs.filter(([, value]) => value && value !== NO_VALUE);
  return el("dl", { class: style }, ...present.map(([label, value]) =>
    el("div", { "data-key": label }, el("dt", {}, label), el("dd", {}, value))));
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
