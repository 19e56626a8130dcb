// A table that sorts, and whose rows can be chosen with the mouse or the arrow keys.

import { badge, fill, h } from "zonestore/dom.js";
import { fullName, nameCell } from "zonestore/page.js";
import { count, NO_VALUE } from "zonestore/units.js";

const ROWS_AT_ONCE = 200;

// A column of figures. With `bar`, which gives a row's colour or none, each cell also shows its size as a bar.
export function numbers(title, key, format, bar = null) {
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

export class Table {
  #columns;
  #onChoose;
  #rows = [];
  #sorted = null;
  #descending = true;
  #limit = ROWS_AT_ONCE;
  #chosen = null;
  #heads;
  #body = h("tbody");
  #foot = h("div.table-foot");

  // The rows come in order of the column titled `sortedBy`, if any, largest first. Those that are not
  // `counted` always follow the others.
  constructor(label, columns, rows, { onChoose = null, sortedBy = null } = {}) {
    this.#columns = columns;
    this.#onChoose = onChoose;
    this.#sorted = columns.find((column) => column.title === sortedBy) ?? null;
    this.#heads = columns.map((column) =>
      h(`th.${column.style}`, { scope: "col" }, h("button", { onclick: () => this.#sortBy(column) }, column.title)),
    );
    const attributes = { "aria-label": label, role: onChoose && "grid" };
    const table = h("table", attributes, h("thead", {}, h("tr", {}, this.#heads)), this.#body);
    this.element = h("div.table", {}, table, this.#foot);
    this.setRows(rows);
  }

  // The chosen row stays so if it is among the new ones. Otherwise the first is chosen.
  setRows(rows, preferred = this.#chosen) {
    this.#rows = [...rows];
    this.#limit = ROWS_AT_ONCE;
    this.#sort();
    if (this.#onChoose && rows.length) this.choose(rows.includes(preferred) ? preferred : this.#rows[0]);
  }

  #sortBy(column) {
    this.#descending = column === this.#sorted ? !this.#descending : Boolean(column.numeric);
    this.#sorted = column;
    this.#sort();
  }

  #sort() {
    const column = this.#sorted;
    if (column) {
      const order = column.numeric
        ? (a, b) => (a ?? -Number.MAX_VALUE) - (b ?? -Number.MAX_VALUE)
        : new Intl.Collator("en", { numeric: true }).compare;
      this.#rows.sort((a, b) => order(column.value(a), column.value(b)) * (this.#descending ? -1 : 1));
      this.#rows.sort((a, b) => (a.counted === false) - (b.counted === false));
    }
    this.#heads.forEach((head, at) => {
      head.ariaSort = this.#columns[at] === column ? (this.#descending ? "descending" : "ascending") : null;
    });
    this.#draw();
  }

  #draw() {
    const largest = this.#columns.map(
      ({ bar, value }) => bar && this.#rows.filter(bar).reduce((most, row) => Math.max(most, Math.abs(value(row))), 1),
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
        cell.style.setProperty("--share", Math.abs(column.value(row)) / largest[index]);
      }
      return cell;
    });
    const events = { onclick: () => this.choose(row), onkeydown: (event) => this.#step(event, at) };
    return h("tr", this.#onChoose ? events : {}, cells);
  }

  #step(event, from) {
    const last = this.#body.rows.length - 1;
    const targets = { ArrowDown: from + 1, ArrowUp: from - 1, Home: 0, End: last, Enter: from, " ": from };
    const to = targets[event.key];
    if (to === undefined || to < 0 || to >= this.#rows.length) return;
    event.preventDefault();
    if (to > last) this.#showUpTo(this.#limit + ROWS_AT_ONCE);
    this.choose(this.#rows[to]);
    this.#body.rows[to].focus();
  }

  choose(row) {
    this.#chosen = row;
    this.#mark();
    this.#onChoose(row);
  }

  // One row at a time is a stop of the Tab key.
  #mark() {
    if (!this.#onChoose) return;
    const chosen = this.#rows.indexOf(this.#chosen);
    const stop = chosen >= 0 && chosen < this.#limit ? chosen : 0;
    [...this.#body.rows].forEach((line, at) => {
      line.ariaSelected = at === chosen;
      line.tabIndex = at === stop ? 0 : -1;
    });
  }
}
