// A table that sorts, and whose rows can be chosen with the mouse or the arrow keys.

import { badge, fill, h } from "zonestore/dom.js";
import { fullName, nameCell } from "zonestore/page.js";
import { isTouch } from "zonestore/tooltip.js";
import { count, NO_VALUE } from "zonestore/units.js";

const ROWS_AT_ONCE = 200;
const COLLATOR = new Intl.Collator("en", { numeric: true });
export const TO_TIMELINE = "Show in the timeline";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} style
 * @property {(row: Row) => number | string | null} value What it is sorted by.
 * @property {(row: Row) => unknown} cell
 * @property {boolean} [numeric]
 * @property {((row: Row) => unknown) | null} [bar]
 */

/**
 * A column of figures.
 * @template Row
 * @param {string} title
 * @param {string} key
 * @param {(value: number) => string | number} [format]
 * @param {Column<Row>["bar"]} [bar] Gives a row's colour or none. Each cell then also shows its size as a bar.
 * @returns {Column<Row>}
 */
export function numbers(title, key, format = String, bar = null) {
  return { title, value: (row) => row[key], cell: (row) => format(row[key]), bar, style: "number", numeric: true };
}

// A column of text. Those of the style "wide" share the room that the others leave.
export function texts(title, value, cell = value, style = "text") {
  return { title, value, cell, style };
}

// A column of names, which may be null.
export function nameColumn(title, key) {
  const value = (row) => (row[key] === null ? "" : fullName(row[key]));
  return texts(title, value, (row) => (row[key] === null ? NO_VALUE : nameCell(row[key])), "wide");
}

export const KIND_AND_NAME = {
  ...nameColumn("Name", "name"),
  cell: (row, tag = null) => h("span.named", {}, badge(row.kind), nameCell(row.name), tag),
};

/** @template {object} Row */
export class Table {
  #columns;
  #onChoose;
  #onOpen;
  /** @type {Row[]} */ #rows = [];
  /** @type {Column<Row> | null} */ #sorted = null;
  #descending = true;
  #limit = ROWS_AT_ONCE;
  /** @type {Row | null} */ #chosen = null;
  #heads;
  #body = h("tbody");
  #foot = h("div.table-foot");

  /**
   * @param {string} label
   * @param {Column<Row>[]} columns
   * @param {Row[]} rows Those that are not `counted` always follow the others.
   * @param {object} [options]
   * @param {((row: Row) => void) | null} [options.onChoose]
   * @param {((row: Row) => void) | null} [options.onOpen] Goes to a row's place in the timeline.
   * @param {string | null} [options.sortedBy] The title of the column whose largest come first.
   */
  constructor(label, columns, rows, { onChoose = null, onOpen = null, sortedBy = null } = {}) {
    this.#onOpen = onOpen;
    this.#columns = columns;
    this.#onChoose = onChoose;
    this.#sorted = columns.find((column) => column.title === sortedBy) ?? null;
    this.#heads = columns.map((column) =>
      h(`th.${column.style}`, { scope: "col" }, h("button", { onclick: () => this.#sortBy(column) }, column.title)),
    );
    const attributes = { "aria-label": label, role: onChoose && "grid" };
    const heads = h("tr", {}, this.#heads, onOpen && h("th.open", { scope: "col", "aria-label": "Timeline" }));
    const table = h("table", attributes, h("thead", {}, heads), this.#body);
    this.element = h("div.table", {}, table, this.#foot);
    this.setRows(rows);
  }

  // The chosen row stays so if it is among the new ones. Otherwise the first is chosen.
  setRows(rows, preferred = this.#chosen) {
    this.showRows(rows);
    if (this.#onChoose && rows.length) this.choose(preferred && rows.includes(preferred) ? preferred : this.#rows[0]);
  }

  /** The same without choosing any. @param {Row[]} rows */
  showRows(rows) {
    this.#rows = [...rows];
    this.#limit = ROWS_AT_ONCE;
    this.#sort();
  }

  #sortBy(column) {
    this.#descending = column === this.#sorted ? !this.#descending : Boolean(column.numeric);
    this.#sorted = column;
    this.#sort();
  }

  #sort() {
    const column = this.#sorted;
    if (column) {
      /** @type {(a: ReturnType<Column<Row>["value"]>, b: ReturnType<Column<Row>["value"]>) => number} */
      const order = column.numeric
        ? (a, b) => Number(a ?? -Number.MAX_VALUE) - Number(b ?? -Number.MAX_VALUE)
        : (a, b) => COLLATOR.compare(String(a), String(b));
      this.#rows.sort((a, b) => order(column.value(a), column.value(b)) * (this.#descending ? -1 : 1));
      this.#rows.sort((a, b) => Number(comesLast(a)) - Number(comesLast(b)));
    }
    this.#heads.forEach((head, at) => {
      head.ariaSort = this.#columns[at] === column ? (this.#descending ? "descending" : "ascending") : null;
    });
    this.#draw();
  }

  #draw() {
    const largest = this.#columns.map(
      ({ bar, value }) =>
        bar && this.#rows.filter(bar).reduce((most, row) => Math.max(most, Math.abs(Number(value(row)))), 1),
    );
    fill(
      this.#body,
      this.#rows.slice(0, this.#limit).map((row, at) => this.#line(row, at, largest)),
    );
    const more = this.#rows.length - this.#limit;
    const onclick = () => this.#showUpTo(this.#limit * 4);
    fill(
      this.#foot,
      more > 0 && h("button", { onclick }, `Show more (${count(more)} left)`),
      !this.#rows.length && "Nothing to show.",
    );
    this.#mark();
  }

  #showUpTo(limit) {
    this.#limit = limit;
    this.#draw();
  }

  #line(row, at, largest) {
    const cells = this.#columns.map((column, index) => {
      const cell = h(`td.${column.style}`, {}, column.cell(row));
      if (column.bar?.(row)) {
        cell.classList.add("bar", column.bar(row));
        cell.style.setProperty("--share", Math.abs(Number(column.value(row))) / largest[index]);
      }
      return cell;
    });
    const onOpen = this.#onOpen;
    const opener =
      onOpen &&
      h("td.open", {}, h("button", { title: TO_TIMELINE, "aria-label": TO_TIMELINE, onclick: () => onOpen(row) }));
    const onclick = (/** @type {Event} */ event) => {
      if (this.#onChoose) this.choose(row);
      // A tap shows a name in full, and a drag selects text.
      else if (!opener.contains(event.target) && !isTouch() && getSelection()?.isCollapsed) onOpen?.(row);
    };
    const events = { onclick, onkeydown: (event) => this.#step(event, at) };
    return h("tr", this.#onChoose || onOpen ? events : {}, cells, opener);
  }

  #step(event, from) {
    const last = this.#body.rows.length - 1;
    const to = { ArrowDown: from + 1, ArrowUp: from - 1, Home: 0, End: last }[event.key];
    if (event.target === event.currentTarget && ["Enter", " "].includes(event.key)) {
      event.preventDefault();
      return this.choose(this.#rows[from]);
    }
    if (to === undefined || to < 0 || to >= this.#rows.length) return;
    event.preventDefault();
    if (to > last) this.#showUpTo(this.#limit + ROWS_AT_ONCE);
    if (!this.#onChoose) return this.#body.rows[to].querySelector(".open button").focus();
    this.choose(this.#rows[to]);
    this.#body.rows[to].focus();
  }

  /** @param {Row} row */
  choose(row) {
    this.showChosen(row);
    this.#onChoose?.(row);
  }

  /** For a choice that was made elsewhere. @param {Row | null} row */
  showChosen(row) {
    this.#chosen = row;
    this.#mark();
  }

  // One row at a time is a stop of the Tab key.
  #mark() {
    const chosen = this.#chosen ? this.#rows.indexOf(this.#chosen) : -1;
    const stop = chosen >= 0 && chosen < this.#limit ? chosen : 0;
    [...this.#body.rows].forEach((line, at) => {
      const tabIndex = at === stop ? 0 : -1;
      if (this.#onChoose) Object.assign(line, { ariaSelected: at === chosen, tabIndex });
      if (this.#onOpen) line.lastChild.firstChild.tabIndex = tabIndex;
    });
  }
}

/** @param {object} row */
function comesLast(row) {
  return "counted" in row && row.counted === false;
}
