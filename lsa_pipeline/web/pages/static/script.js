// Autocomplete, repeatable rows and the loading indicator. Server data is only ever inserted as text, never as HTML.
"use strict";

const LOADING_DELAY_MS = 400, LONG_LOADING_DELAY_MS = 6000, STATUS_DURATION_MS = 6000, MAX_QUERY_LENGTH = 60000;
const PICKER_SELECTOR = "[data-kind], [data-column-from]";
const statusElement = document.getElementById("status");
let statusTimers = [];

function showStatus(message) {
  statusTimers.forEach(clearTimeout);
  document.body.classList.remove("busy");
  statusElement.textContent = message;
  statusTimers = message ? [setTimeout(showStatus, STATUS_DURATION_MS, "")] : [];
}

function startLoadingIndicator() {
  const scheduleMessage = (delayMs, message) => setTimeout(() => {
    document.body.classList.add("busy");
    statusElement.textContent = message;
  }, delayMs);
  showStatus("");
  statusTimers = [
    scheduleMessage(LOADING_DELAY_MS, "Working…"),
    scheduleMessage(LONG_LOADING_DELAY_MS, "Still working. Large questions can take a minute."),
  ];
}

// Autocomplete

const suggestionList = document.body.appendChild(document.createElement("datalist"));
suggestionList.id = "suggestions";

// Return the control that selects the kind or column whose values `input` suggests, if there is one.
function findSourceControl(input) {
  const name = input.dataset.columnFrom || input.dataset.kindFrom;
  return name && (input.closest(".row")?.querySelector(`[name=${name}]`) ?? input.form.elements[name]);
}

async function updateSuggestions(input) {
  const text = input.value, kindOrColumn = findSourceControl(input)?.value ?? input.dataset.kind;
  const query = new URLSearchParams({ text, [input.dataset.columnFrom ? "column" : "kind"]: kindOrColumn });
  const response = kindOrColumn && await fetch(`/suggestions?${query}`).catch(() => null);
  const suggestions = response?.ok ? await response.json() : [];
  if (text !== input.value) return;
  if (input === document.activeElement) {
    suggestionList.replaceChildren(...suggestions.map(({ label, value }) => new Option(label ?? "", value)));
  }
  // An id is not descriptive, so its label is shown below the input.
  input.parentNode.querySelector("small")?.remove();
  const label = suggestions.find(({ value }) => value === text)?.label;
  if (label) input.after(Object.assign(document.createElement("small"), { textContent: label }));
}

function clearInput(input) {
  input.value = input.type === "number" ? input.min : "";
  if (input.matches(PICKER_SELECTOR)) input.parentNode.querySelector("small")?.remove();
}

for (const input of document.querySelectorAll("[data-kind]")) if (input.value) updateSuggestions(input);

addEventListener("focusin", ({ target }) => {
  if (!target.matches(PICKER_SELECTOR)) return;
  suggestionList.replaceChildren();
  target.setAttribute("list", suggestionList.id);
  updateSuggestions(target);
});

addEventListener("input", ({ target }) => {
  if (target.matches(PICKER_SELECTOR)) updateSuggestions(target);
});

addEventListener("change", ({ target }) => {
  for (const input of target.form?.querySelectorAll(PICKER_SELECTOR) ?? []) {
    if (findSourceControl(input) === target) clearInput(input);
  }
  if (target.type === "file") {
    const isWithinLimit = (target.files[0]?.size ?? 0) < target.dataset.maxBytes * 0.99;
    target.setCustomValidity(isWithinLimit ? "" : "This file is too large. Split it, or use the command lsa grade.");
    target.reportValidity();
  }
});

// Buttons and links

const CLICK_HANDLERS = {
  ".add"(button) {
    const lastRow = button.previousElementSibling, row = lastRow.cloneNode(true);
    row.querySelectorAll("input, textarea").forEach(clearInput);
    lastRow.after(row);
    row.querySelector("input, select, textarea").focus();
  },
  ".remove"(button) {
    const row = button.closest(".row"), fieldset = row.parentNode;
    if (fieldset.querySelectorAll(":scope > .row").length > 1) row.remove();
    else row.querySelectorAll("input, textarea").forEach(clearInput);
    fieldset.querySelector(":scope > .add").focus();
  },
  "[data-move]"(button) {
    const item = button.closest("li");
    if (button.dataset.move === "up") item.previousElementSibling?.before(item);
    else item.nextElementSibling?.after(item);
    button.focus();
    showStatus(`Now number ${[...item.parentNode.children].indexOf(item) + 1}.`);
  },
  async "[data-copy]"(button) {
    const formUrl = button.form?.method === "get" && `?${new URLSearchParams(new FormData(button.form))}#result`;
    const url = new URL(button.dataset.copy || formUrl || location.href, location.href).href;
    try {
      await navigator.clipboard.writeText(url);
      showStatus("The link is copied.");
    } catch {
      prompt("Copy this link:", url);  // the Clipboard API is unavailable over plain HTTP
    }
  },
  "[data-confirm]"(button, event) {
    if (!confirm(button.dataset.confirm)) event.preventDefault();
  },
  "[data-download]"() {
    showStatus("Preparing the file…");
  },
  "a[href^='/']:not([data-download])"(link, event) {
    const isSamePage = link.hash && link.pathname === location.pathname && link.search === location.search;
    if (!(isSamePage || event.ctrlKey || event.metaKey || event.shiftKey)) startLoadingIndicator();
  },
};

addEventListener("click", event => {
  for (const [selector, handleClick] of Object.entries(CLICK_HANDLERS)) {
    const element = event.target.closest(selector);
    if (element) handleClick(element, event);
  }
});

addEventListener("submit", event => {
  const form = event.target, button = event.submitter;
  if (form.method === "get") {
    const query = `?${new URLSearchParams(new FormData(form, button))}`;
    if (query.length > MAX_QUERY_LENGTH) {
      event.preventDefault();
      return showStatus("That is too much text for one question. Shorten it.");
    }
    if (query === location.search) return;  // the browser may scroll to the fragment without a request
  }
  if (button?.name === "download") showStatus("Preparing the file…");
  else startLoadingIndicator();
});

addEventListener("pageshow", () => showStatus(""));

// A heat map has a roving tabindex: it is one tab stop, and the arrow keys move between its cells.

const ARROW_KEY_OFFSETS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

for (const table of document.querySelectorAll(".heat-map.linked")) {
  table.querySelectorAll("a").forEach((link, index) => link.tabIndex = index ? -1 : 0);
  table.addEventListener("keydown", event => {
    const offset = ARROW_KEY_OFFSETS[event.key], cell = event.target.closest("td");
    const nextLink = offset
      && table.rows[cell.parentNode.rowIndex + offset[0]]?.cells[cell.cellIndex + offset[1]]?.querySelector("a");
    if (!nextLink) return;
    event.preventDefault();
    [event.target.tabIndex, nextLink.tabIndex] = [-1, 0];
    nextLink.focus();
  });
}

// Greedy label placement on the cluster map. A label with no free position is hidden; its point has a tooltip.

const LABEL_POSITIONS = [  // text-anchor, dx, dy
  ["start", 11, 4], ["end", -11, 4],
  ...[-12, 21].flatMap(dy => [["middle", 0, dy], ["start", -7, dy], ["end", 7, dy]]),
];

function positionLabels(map) {
  const bounds = map.getBoundingClientRect();
  const occupiedBoxes = [...map.querySelectorAll("circle")].map(point => point.getBoundingClientRect());
  const isFree = box => box.left > bounds.left && box.right < bounds.right && !occupiedBoxes.some(
    other => box.left < other.right && other.left < box.right && box.top < other.bottom && other.top < box.bottom);
  for (const label of map.querySelectorAll(".point-label")) {
    const isPositioned = LABEL_POSITIONS.some(([anchor, dx, dy]) => {
      Object.entries({ "text-anchor": anchor, dx, dy }).forEach(attribute => label.setAttribute(...attribute));
      return isFree(label.getBoundingClientRect());
    });
    label.setAttribute("visibility", isPositioned ? "visible" : "hidden");
    if (isPositioned) occupiedBoxes.push(label.getBoundingClientRect());
  }
}

for (const map of document.querySelectorAll(".map:has(.point-label)")) {
  new ResizeObserver(() => positionLabels(map)).observe(map);
}
