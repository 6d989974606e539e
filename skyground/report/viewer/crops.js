// Every box as a small picture, a page at a time.

const CROPS_ON_A_PAGE = screen.width <= 720 ? 24 : 60;
const CROP_SIDE = 120;

function cropOf(row, picture) {
  const [left, top, right, bottom] = placeOf(row);
  const side = Math.max(1.6 * Math.max(right - left, bottom - top), 48);
  const view = { left: (left + right - side) / 2, top: (top + bottom - side) / 2, side };
  const canvas = Object.assign(squareCanvas(CROP_SIDE), {
    title: "Show in the picture",
    onclick: () => picture.goTo(row),
  });
  canvas.paint = async () => {
    await paintPixels(canvas, scenes[rows.scene[row]], view);
    paintBoxes(canvas, [row], view, CROP_SIDE);
  };
  canvas.paint();
  const caption = element("figcaption", {}, captionOf(row), doubtNote(textOf("doubt", row)));
  return element("figure", {}, canvas, caption, verdictButtons(row));
}

function startCrops(picture) {
  const [crops, page, previous, next] = ["crops", "page", "previous", "next"].map((id) => document.getElementById(id));

  function show(wanted) {
    const total = state.shown.length;
    page.max = Math.max(Math.ceil(total / CROPS_ON_A_PAGE) - 1, 0);
    page.value = wanted;
    const first = page.valueAsNumber * CROPS_ON_A_PAGE;
    const shown = state.shown.slice(first, first + CROPS_ON_A_PAGE);
    crops.replaceChildren(...shown.map((row) => cropOf(row, picture)));
    previous.disabled = first === 0;
    next.disabled = first + shown.length === total;
    page.disabled = previous.disabled && next.disabled;
    const range = `${formatted(first + 1)} to ${formatted(first + shown.length)} of ${formatted(total)}`;
    document.getElementById("position").textContent = total ? range : "No boxes";
  }

  page.oninput = () => show(page.valueAsNumber);
  previous.onclick = () => show(page.valueAsNumber - 1);
  next.onclick = () => show(page.valueAsNumber + 1);
  page.value = 0;
  listeners.rows.push(() => show(page.valueAsNumber));
  listeners.marks.push(() => {
    for (const canvas of crops.querySelectorAll("canvas")) {
      canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
      canvas.paint();
    }
  });
}
