// Drawing a square of a scene on a canvas: its pixels, and its boxes. A view is {left, top, side} in the scene's pixels.

const TILE = 256;
const MOST_DECODED = 400;
const SMALLEST_OUTLINE = 4; // pixels on the screen: a smaller box is a dot
const decoded = new Map();

function tileImage(scene, key) {
  const name = `${scene.name} ${key}`;
  const image =
    decoded.get(name) ??
    new Promise((resolve) => {
      const loading = new Image();
      loading.onload = () => resolve(loading);
      loading.src = `data:image/jpeg;base64,${scene.tiles[key]}`;
    });
  decoded.delete(name);
  decoded.set(name, image);
  if (decoded.size > MOST_DECODED) decoded.delete(decoded.keys().next().value);
  return image;
}

function tilesUnder(scene, { left, top, side }, canvasSide) {
  const wanted = Math.floor(Math.log2(side / canvasSide));
  const level = Math.min(Math.max(wanted, scene.base), scene.top);
  const span = TILE * 2 ** level;
  const tiles = [];
  for (let row = Math.max(Math.floor(top / span), 0); row * span < Math.min(top + side, scene.size[1]); row++) {
    for (
      let column = Math.max(Math.floor(left / span), 0);
      column * span < Math.min(left + side, scene.size[0]);
      column++
    ) {
      tiles.push([level, column, row]);
    }
  }
  const meets = (place, start) => (place + 1) * TILE > start && place * TILE < start + side;
  for (const [column, row] of wanted < scene.base ? scene.details : []) {
    if (meets(column, left) && meets(row, top)) tiles.push([0, column, row]);
  }
  return tiles.filter((tile) => tile.join("/") in scene.tiles);
}

async function paintPixels(canvas, scene, view) {
  const tiles = tilesUnder(scene, view, canvas.width);
  const images = await Promise.all(tiles.map((tile) => tileImage(scene, tile.join("/"))));
  const context = canvas.getContext("2d");
  const zoom = canvas.width / view.side;
  tiles.forEach(([level, column, row], place) => {
    const step = 2 ** level;
    // On whole pixels, or a dark line would show between tiles.
    const [left, right] = [0, images[place].width].map((x) =>
      Math.round(((column * TILE + x) * step - view.left) * zoom),
    );
    const [top, bottom] = [0, images[place].height].map((y) => Math.round(((row * TILE + y) * step - view.top) * zoom));
    context.drawImage(images[place], left, top, right - left, bottom - top);
  });
}

function rowsIn(candidates, left, top, right, bottom) {
  const place = rows.place;
  return candidates.filter(
    (row) =>
      place[4 * row] < right && place[4 * row + 1] < bottom && place[4 * row + 2] > left && place[4 * row + 3] > top,
  );
}

// `screenSide` is the canvas's size on the page. A black edge shows a box on any ground.
function paintBoxes(canvas, candidates, view, screenSide) {
  const context = canvas.getContext("2d");
  const zoom = screenSide / view.side;
  const margin = 3 / zoom;
  const visible = rowsIn(
    candidates,
    view.left - margin,
    view.top - margin,
    view.left + view.side + margin,
    view.top + view.side + margin,
  );
  context.setTransform(canvas.width / screenSide, 0, 0, canvas.width / screenSide, 0, 0);
  for (const row of visible.reverse()) {
    const [left, top, right, bottom] = placeOf(row);
    const [x, y, width, height] = [
      (left - view.left) * zoom,
      (top - view.top) * zoom,
      (right - left) * zoom,
      (bottom - top) * zoom,
    ];
    const isWrong = state.marks[row] === "wrong";
    const colour = isWrong ? WRONG_COLOUR : colourOf(rows.asked.codes[row]);
    if (Math.max(width, height) < SMALLEST_OUTLINE) {
      context.fillStyle = colour;
      context.fillRect(x + width / 2 - 1, y + height / 2 - 1, 2, 2);
      continue;
    }
    const isLarge = Math.max(width, height) >= 16;
    for (const [style, lineWidth] of isLarge
      ? [
          ["#000", 3.5],
          [colour, 2],
        ]
      : [[colour, 1]]) {
      context.setLineDash(style === colour && textOf("doubt", row) ? [2 * lineWidth + 1, 2 * lineWidth] : []);
      Object.assign(context, { strokeStyle: style, lineWidth });
      context.strokeRect(x, y, width, height);
    }
    if (isWrong) {
      context.stroke(new Path2D(`M${x} ${y} l${width} ${height} M${x + width} ${y} l${-width} ${height}`));
    }
  }
  context.resetTransform();
}

function squareCanvas(screenSide) {
  const side = Math.round(screenSide * Math.min(devicePixelRatio, 2));
  return element("canvas", { width: side, height: side });
}
