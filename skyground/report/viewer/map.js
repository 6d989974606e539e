// The zoomable picture. At zoom 0 a pixel of the scene is one of the screen. Boxes are drawn in tiles, as the pixels are.

const DEEPEST_ZOOM = 4;
const MOST_CAPTIONED = 400; // boxes in view
const CLICK_REACH = 6; // pixels on the screen

const toLatLng = ([x, y]) => L.latLng(-y, x);
const toBounds = ([left, top, right, bottom]) => L.latLngBounds(toLatLng([left, top]), toLatLng([right, bottom]));

const CanvasLayer = L.GridLayer.extend({
  options: { minZoom: -30, tileSize: TILE, updateWhenZooming: false },

  createTile({ x, y, z }, done) {
    const canvas = squareCanvas(TILE);
    const side = TILE / 2 ** z;
    canvas.view = { left: x * side, top: y * side, side };
    Promise.resolve(this.options.paint(canvas)).then(() => done(null, canvas));
    return canvas;
  },

  // In place, since `redraw` would blink.
  repaint() {
    for (const canvas of this.getContainer().querySelectorAll("canvas")) {
      canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
      this.options.paint(canvas);
    }
  },
});

class Picture {
  constructor() {
    const distance = (one, other) => L.CRS.Simple.distance(one, other) * (this.scene.metres ?? 0);
    const crs = L.extend({}, L.CRS.Simple, { distance });
    this.map = L.map("map", {
      crs,
      maxZoom: DEEPEST_ZOOM,
      zoomSnap: 0.25,
      attributionControl: false,
      fadeAnimation: false,
    });
    this.layers = L.layerGroup().addTo(this.map);
    this.scaleBar = L.control.scale({ imperial: false });
    this.captions = this.map.getContainer().appendChild(element("canvas", { className: "captions" }));
    this.map.on("movestart zoomstart", () => (this.captions.hidden = true));
    this.map.on("moveend popupclose", () => setTimeout(() => this.paintCaptions()));
    this.map.on("popupopen", () => this.paintCaptions());
    this.map.on("click", ({ latlng }) => this.openBoxAt(latlng.lng, -latlng.lat));

    this.chooser = document.getElementById("scene");
    scenes.forEach((scene, place) => this.chooser.append(new Option(scene.name, place)));
    this.chooser.hidden = scenes.length < 2;
    this.chooser.onchange = () => this.showScene(Number(this.chooser.value));
    listeners.rows.push(
      () => this.map.closePopup(),
      () => this.refresh(),
    );
    listeners.marks.push(() => this.boxes.repaint());
    this.showScene(surestFirst.length ? rows.scene[surestFirst[0]] : 0);
    new ResizeObserver(() => this.resize()).observe(this.map.getContainer());
  }

  // A frame has no size until it has been laid out.
  resize() {
    this.map.invalidateSize();
    if (!this.isFitted) this.showScene(this.place);
  }

  showScene(place) {
    const scene = (this.scene = scenes[place]);
    const bounds = toBounds([0, 0, ...scene.size]);
    this.chooser.value = this.place = place;
    this.rows = [];
    this.scaleBar.remove();
    this.layers.clearLayers();
    this.map.closePopup().setMinZoom(-30);
    this.isFitted = this.map.getSize().x > 50;
    if (this.isFitted) this.map.fitBounds(bounds, { animate: false });
    else this.map.setView(bounds.getCenter(), 0);
    this.map.setMinZoom(this.map.getZoom() - 1);
    this.boxes = new CanvasLayer({
      bounds,
      zIndex: 2,
      paint: (canvas) => paintBoxes(canvas, this.rows, canvas.view, TILE),
    });
    this.layers.addLayer(new CanvasLayer({ bounds, paint: (canvas) => paintPixels(canvas, scene, canvas.view) }));
    this.layers.addLayer(this.boxes);
    const rings = scene.rings.map((ring) => ring.map(toLatLng));
    for (const [color, weight] of [
      ["#000", 4],
      ["#fff", 2],
    ]) {
      this.layers.addLayer(L.polyline(rings, { color, weight, interactive: false }));
    }
    if (scene.metres) this.scaleBar.addTo(this.map);
    const around = scene.details.length ? ", and at full size around boxes as far as room allows" : "";
    document.getElementById("reduced").textContent = scene.base
      ? `The picture is stored at 1/${2 ** scene.base} of its size${around}.`
      : "";
    this.refresh();
  }

  refresh() {
    this.rows = state.shown.filter((row) => rows.scene[row] === this.place);
    this.boxes.repaint();
    this.paintCaptions();
  }

  // The surest first, and none over another.
  paintCaptions() {
    const { map, captions } = this;
    const [size, bounds] = [map.getSize(), map.getBounds()];
    Object.assign(captions, { width: size.x * devicePixelRatio, height: size.y * devicePixelRatio });
    captions.hidden = Boolean(this.popup?.isOpen()); // they would lie on top of it
    const visible = rowsIn(this.rows, bounds.getWest(), -bounds.getNorth(), bounds.getEast(), -bounds.getSouth());
    const context = captions.getContext("2d");
    const taken = [];
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px system-ui, sans-serif";
    for (const row of visible.length <= MOST_CAPTIONED ? visible : []) {
      const [left, top, right, bottom] = placeOf(row);
      const zoom = 2 ** map.getZoom();
      const { x, y } = map.latLngToContainerPoint(toLatLng([left, top]));
      const corner = L.point(Math.max(x - 1, 0), Math.max(y - 17, 0));
      const widthOf = (text) => context.measureText(text).width + 6;
      const reach = widthOf(captionOf(row)) / zoom;
      // In a crowd the score must do, until the box is wide enough for its label.
      const isCrowded = reach > right - left && rowsIn(visible, left, top - 17 / zoom, left + reach, top).length > 0;
      const text = (isCrowded ? rows.score[row].toFixed(2) : captionOf(row)) + (textOf("doubt", row) ? "?" : "");
      const room = L.bounds(corner, corner.add([widthOf(text), 15]));
      const isTiny = Math.max(right - left, bottom - top) * zoom < 24 && map.getZoom() < DEEPEST_ZOOM;
      if (isTiny || taken.some((other) => other.overlaps(room))) continue;
      taken.push(room);
      context.fillStyle = "#000c";
      context.fillRect(corner.x, corner.y, room.getSize().x, room.getSize().y);
      context.fillStyle = colourOf(rows.asked.codes[row]);
      context.fillText(text, corner.x + 3, corner.y + 12);
    }
  }

  // The smallest box there, so that one inside another can be reached.
  openBoxAt(x, y) {
    const reach = CLICK_REACH / 2 ** this.map.getZoom();
    const areaOf = ([left, top, right, bottom]) => (right - left) * (bottom - top);
    const under = rowsIn(this.rows, x, y, x, y);
    const near = under.length ? under : rowsIn(this.rows, x - reach, y - reach, x + reach, y + reach);
    if (near.length) this.openBox(near.sort((one, other) => areaOf(placeOf(one)) - areaOf(placeOf(other)))[0]);
  }

  openBox(row) {
    const [left, top, right] = placeOf(row);
    const origin = [textOf("area_name", row), textOf("image", row)].filter(Boolean).join(", ");
    const heading = element("strong", {}, captionOf(row));
    const details = [doubtNote(textOf("doubt", row)), element("div", { className: "hint" }, origin)];
    this.popup = L.popup({ minWidth: 150, maxWidth: 240 }).setLatLng(toLatLng([(left + right) / 2, top]));
    this.popup.setContent(element("div", {}, heading, ...details, verdictButtons(row))).openOn(this.map);
  }

  goTo(row) {
    if (rows.scene[row] !== this.place) this.showScene(rows.scene[row]);
    this.map.fitBounds(toBounds(placeOf(row)).pad(1.5), { animate: false, maxZoom: 2 });
    this.map.getContainer().scrollIntoView({ block: "nearest" });
    this.openBox(row);
  }
}
