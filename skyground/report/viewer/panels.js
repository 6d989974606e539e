// The counts, the notices, the settings and the downloads.

const formatted = (count) => count.toLocaleString("en");
const wrongRows = () => state.counted.filter((row) => state.marks[row] === "wrong");

function fillTable(id, heads, lines) {
  const body = document.createDocumentFragment();
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));
  if (heads.length) body.append(line("th", heads));
  for (const cells of lines) body.append(line("td", cells));
  document.getElementById(id).replaceChildren(body);
}

function countByLabel(counted) {
  const counts = labels.map(() => 0);
  for (const row of counted) counts[rows.asked.codes[row]]++;
  return counts;
}

function labelSwitch(label) {
  const onchange = ({ target }) => {
    state.hiddenLabels[target.checked ? "delete" : "add"](label);
    filterRows();
  };
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colourOf(label);
  const box = element("input", { type: "checkbox", checked: !state.hiddenLabels.has(label), onchange });
  return element("label", {}, box, swatch, labels[label]);
}

function showCounts() {
  const [found, wrong] = [state.counted, wrongRows()].map(countByLabel);
  const isChecked = wrong.some(Boolean);
  const lines = labels.map((_, label) => {
    const counts = isChecked ? [found[label], wrong[label], found[label] - wrong[label]] : [found[label]];
    return [[labelSwitch(label), doubtNote(content.doubts[label])], ...counts.map(formatted)];
  });
  const heads = isChecked ? ["Found", "Wrong", "Count"] : ["Count"];
  fillTable("counts", [content.key === "label" ? "Label" : "Sentence", ...heads], lines);
}

// Without the boxes that are marked wrong.
function showCountsByArea() {
  const counts = new Map(content.areas.map(({ name }) => [name, labels.map(() => 0)]));
  const holders = rows.area_name.texts.map((names) => names.split(content.areaSeparator).filter(Boolean));
  for (const row of state.counted.filter((row) => state.marks[row] !== "wrong")) {
    for (const name of holders[rows.area_name.codes[row]]) counts.get(name)[rows.asked.codes[row]]++;
  }
  const lines = content.areas.map(({ name, share }) => {
    const doubt = share < 0.99 ? `the images cover ${Math.round(100 * share)}%` : "";
    return [[name, doubtNote(doubt)], ...counts.get(name).map(formatted)];
  });
  fillTable("areas", ["Area", ...labels], lines);
}

function showMarks() {
  const verdicts = Object.values(state.marks);
  const wrong = verdicts.filter((verdict) => verdict === "wrong").length;
  const tally = `${formatted(wrong)} wrong, ${formatted(verdicts.length - wrong)} right.`;
  const use = "Give the download to skyground teach as its --examples.";
  document.getElementById("marked").textContent = `${verdicts.length ? tally : "None yet."} ${use}`;
  document.getElementById("download-marked").disabled = document.getElementById("save").disabled = !verdicts.length;
}

function download(name, type, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function downloadRows(name, chosen) {
  const lines = chosen.map((row) => `\n  ${JSON.stringify(exportedRow(row))}`);
  download(name, "application/json", [`[${lines.join(",")}\n]\n`]);
}

function saveReport() {
  const copy = document.documentElement.cloneNode(true);
  const marks = copy.querySelector("#marks");
  copy.querySelector("#root").replaceChildren();
  marks.textContent = JSON.stringify(state.marks);
  Object.assign(marks.dataset, { saved: Date.now(), threshold: state.threshold });
  download("checked-report.html", "text/html", ["<!doctype html>\n", copy.outerHTML]);
}

function startPanels() {
  const markedRows = () => Object.keys(state.marks).map(Number);
  const allRows = () => [...new Set([...state.counted, ...markedRows()])];
  document.getElementById("download-marked").onclick = () => downloadRows("marked.json", markedRows());
  document.getElementById("download-all").onclick = () => downloadRows("checked.json", allRows());
  document.getElementById("save").onclick = saveReport;
  document.getElementById("by-area").hidden = !content.areas.length;
  document.getElementById("notices").hidden = !content.notes.length;
  document.querySelector("#notices ul").append(...content.notes.map((note) => element("li", {}, note)));
  fillTable("settings", [], Object.entries(content.settings));
  const where = scenes.length === 1 ? scenes[0].name : `${formatted(scenes.length)} scenes`;
  document.getElementById("summary").textContent = `${formatted(rows.score.length)} found in ${where}`;
  for (const event of ["rows", "marks"]) listeners[event].push(showCounts, showCountsByArea, showMarks);
}
