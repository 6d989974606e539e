// The rows, which of them are shown, and the marks that the reader has set. A row is its place in the columns.

const content = JSON.parse(document.getElementById("content").textContent);
const { rows, scenes } = content;
const labels = rows.asked.texts;
const isFramed = content.threshold !== null;
const COLOURS = ["#ffe119", "#00e5ff", "#ff4fd8", "#5cff5c", "#ff8c1a", "#ffffff", "#82aaff", "#c8a2ff", "#b5f5d0"];
const WRONG_COLOUR = "#ff3030";

const surestFirst = Array.from(rows.score.keys()).sort((one, other) => rows.score[other] - rows.score[one]);
const state = {
  threshold: content.threshold ?? 0,
  hiddenLabels: new Set(),
  marks: loadMarks(), // "wrong" or "right", by row
  counted: [], // the rows that reach the threshold, surest first
  shown: [], // those of them whose label is not hidden
};
const listeners = { rows: [], marks: [] };

const textOf = (column, row) => rows[column].texts[rows[column].codes[row]];
const colourOf = (label) => COLOURS[label % COLOURS.length];
const placeOf = (row) => rows.place.slice(4 * row, 4 * row + 4);
const captionOf = (row) => `${textOf("asked", row)} ${rows.score[row].toFixed(2)}`;

function filterRows() {
  state.counted = surestFirst.filter((row) => rows.score[row] >= state.threshold);
  state.shown = state.counted.filter((row) => !state.hiddenLabels.has(rows.asked.codes[row]));
  listeners.rows.forEach((listener) => listener());
}

// The browser keeps marks too, so that reloading loses none. Each saved copy of a report has its own.
function storageKey() {
  return `skyground ${content.id} ${document.getElementById("marks").dataset.saved ?? ""}`;
}

function loadMarks() {
  const saved = JSON.parse(document.getElementById("marks").textContent);
  try {
    return JSON.parse(localStorage.getItem(storageKey())) ?? saved;
  } catch {
    return saved; // a frame has no storage
  }
}

function toggleMark(row, verdict) {
  if (state.marks[row] === verdict) delete state.marks[row];
  else state.marks[row] = verdict;
  try {
    localStorage.setItem(storageKey(), JSON.stringify(state.marks));
  } catch {
    // The marks last as long as the page does.
  }
  listeners.marks.forEach((listener) => listener());
}

// As `detect` writes it, and as `teach` reads it.
function exportedRow(row) {
  const [xmin, ymin, xmax, ymax] = rows.box.slice(4 * row, 4 * row + 4);
  return {
    image: textOf("image", row),
    label: textOf("label", row),
    score: rows.score[row],
    box: { xmin, ymin, xmax, ymax },
    wrong: state.marks[row] === "wrong",
  };
}

// Children that are strings become text, never markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function doubtNote(text) {
  return element("span", { className: "doubt" }, text);
}

function verdictButtons(row) {
  const buttons = Object.entries({ right: "Right", wrong: "Wrong" }).map(([verdict, text]) => {
    const button = element("button", { className: verdict, onclick: () => toggleMark(row, verdict) }, text);
    Object.assign(button.dataset, { row, verdict });
    showVerdict(button);
    return button;
  });
  return element("div", { className: "verdicts" }, ...buttons);
}

function showVerdict(button) {
  button.setAttribute("aria-pressed", state.marks[button.dataset.row] === button.dataset.verdict);
}

listeners.marks.push(() => document.querySelectorAll("[data-verdict]").forEach(showVerdict));
