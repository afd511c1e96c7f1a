// @ts-check
// A paged table and its filters. Their state is in the address, and a change comes back as a call to `show`.

/** @param {string} placeholder */
function createSearchBox(placeholder) {
  const element = el("input", { type: "search", placeholder, "aria-label": placeholder, spellcheck: "false" });
  element.addEventListener("input", () => replaceQuery({ q: element.value, page: null }));
  return {
    element,
    /** Returns the words that a row must all contain, in lower case. */
    show() {
      const text = queryValue("q");
      if (element.value !== text) element.value = text;
      return text.toLowerCase().split(/\s+/).filter(Boolean);
    },
  };
}

/** @param {string[]} words @param {(string | null | undefined | false)[]} fields */
function containsWords(words, fields) {
  const text = fields.filter(Boolean).join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

/** @param {string} key In the query. @param {string} label @param {string} defaultText Names the empty value. */
function createSelect(key, label, defaultText) {
  const element = el("select", { "aria-label": label });
  element.addEventListener("change", () => replaceQuery({ [key]: element.value, page: null }));
  return {
    element,
    /** Returns the chosen value. @param {string[]} values */
    show(values) {
      const chosen = queryValue(key);
      // A link may name a value that nothing has any more, and the reader has to see why the table is empty.
      const offered = [...new Set(["", ...values, chosen])];
      patch(element, ...offered.map((value) => el("option", { value, "data-key": value }, value || defaultText)));
      if (element.value !== chosen) element.value = chosen;
      return chosen;
    },
  };
}

/**
 * @template Row
 * @typedef {{title: string, style?: string, cell: (row: Row) => Child | Child[]}} Column
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {(row: Row) => string} keyOf
 * @param {number} pageSize
 * @param {string} pageKey Holds the page's number in the query.
 */
function createPagedTable(columns, keyOf, pageSize, pageKey = "page") {
  let page = 1;
  let lastPage = 1;
  /** @param {number} target */
  const turnTo = (target) => replaceQuery({ [pageKey]: target > 1 ? Math.min(target, lastPage) : null });
  const back = [button("First", () => turnTo(1)), button("Previous", () => turnTo(page - 1))];
  const forward = [button("Next", () => turnTo(page + 1)), button("Last", () => turnTo(lastPage))];
  const position = el("span", { class: "muted" });
  const pager = el("footer", { hidden: true }, position, ...back, ...forward);
  const headings = columns.map(({ title, style }) => el("th", { class: style, scope: "col" }, title));
  const body = el("tbody");
  const table = el("table", {}, el("thead", {}, el("tr", {}, ...headings)), body);

  /** @param {Row} row */
  const renderRow = (row) => el("tr", { "data-key": keyOf(row) },
    ...columns.map(({ cell, style }) => el("td", { class: style }, ...[cell(row)].flat())));

  return {
    element: el("div", {}, el("div", { class: "scroll-x" }, table), pager),
    /** @param {Row[]} rows @param {string} emptyText */
    show(rows, emptyText) {
      lastPage = Math.max(1, Math.ceil(rows.length / pageSize));
      page = clamp(parseInt(queryValue(pageKey), 10) || 1, 1, lastPage);
      const first = (page - 1) * pageSize;
      const shown = rows.slice(first, first + pageSize);
      patch(body, ...shown.map(renderRow),
        !rows.length && el("tr", {}, el("td", { class: "empty", colspan: columns.length }, emptyText)));
      const range = `${formatCount(first + 1)}–${formatCount(first + shown.length)}`;
      patch(position, `${range} of ${formatCount(rows.length)}`);
      pager.hidden = lastPage === 1;
      for (const control of back) control.disabled = page === 1;
      for (const control of forward) control.disabled = page === lastPage;
    },
  };
}

/** One line in a cell, cut to fit, with the whole text on hover. @param {string | null | undefined} text */
function clipped(text) {
  return text && el("span", { class: "clipped", title: showControls(text, "\n") }, text);
}
