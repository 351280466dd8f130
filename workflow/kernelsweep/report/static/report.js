// Sorting, filtering and copying. Every page reads in full without this.
"use strict";

const collator = new Intl.Collator("en", { numeric: true });

// A cell's number if it gives one, else its text; null if it has neither.
function sortKey(row, column) {
  const cell = row.cells[column];
  if (!cell || cell.colSpan > 1 || cell.dataset.value === "") return null;
  return "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent.trim();
}

function sortBy(table, heading, sign) {
  history.replaceState({ ...history.state, [table.id]: [heading.cellIndex, sign] }, "");
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = [...table.tBodies[0].rows].map((row) => [sortKey(row, heading.cellIndex), row]);
  keyed.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null); // blanks last, either way
    return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
  table.tBodies[0].append(...keyed.map(([, row]) => row));
}

function applyFilters(form) {
  const words = form.querySelector("input").value.toLowerCase().split(/\s+/);
  const choices = [...form.querySelectorAll("select")].filter((select) => select.value);
  const rows = [...document.getElementById(form.dataset.table).tBodies[0].rows];
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden =
      !words.every((word) => text.includes(word)) ||
      !choices.every((select) => row.dataset[select.name] === select.value);
  }
  const shown = rows.filter((row) => !row.hidden).length;
  form.querySelector("output").value = `${shown} of ${rows.length} rows`;
}

function offerCopy(button, text) {
  const label = button.textContent;
  button.hidden = false;
  button.title = `Copy ${text}`;
  button.addEventListener("click", async () => {
    const copied = await navigator.clipboard.writeText(text).then(() => true, () => false);
    button.textContent = copied ? "copied" : "not allowed";
    setTimeout(() => (button.textContent = label), 1200);
  });
}

for (const table of document.querySelectorAll("table.sortable")) {
  for (const heading of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    const isAscending = () => heading.getAttribute("aria-sort") === "ascending";
    button.addEventListener("click", () => sortBy(table, heading, isAscending() ? -1 : 1));
    heading.append(button);
  }
  const [column, sign] = history.state?.[table.id] ?? []; // from before a link was followed
  if (sign) sortBy(table, table.tHead.rows[0].cells[column], sign);
}

for (const form of document.querySelectorAll("form.filters")) {
  form.hidden = false;
  form.addEventListener("input", () => applyFilters(form));
  form.addEventListener("submit", (event) => event.preventDefault());
  // Going back restores the fields, but not the rows that they hid.
  window.addEventListener("pageshow", () => applyFilters(form));
}

// Pages served over plain HTTP have no clipboard.
if (navigator.clipboard) {
  for (const button of document.querySelectorAll("[data-copy]")) {
    offerCopy(button, button.dataset.copy);
  }
}

window.addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details:not(.source)")) details.open = true;
});
