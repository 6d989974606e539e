// Puts the page together.

function setThreshold(threshold) {
  state.threshold = threshold;
  document.querySelector("#least output").value = threshold.toFixed(2);
  filterRows();
}

// In a report the slider starts below every score. In a frame, the page around it has the slider.
function startThreshold() {
  const slider = document.getElementById("threshold");
  slider.min = Math.floor(100 * (rows.score[surestFirst.at(-1)] ?? 0)) / 100;
  slider.value = document.getElementById("marks").dataset.threshold ?? 0;
  slider.oninput = () => setThreshold(slider.valueAsNumber);
  setThreshold(isFramed ? content.threshold : slider.valueAsNumber);
}

function joinParent() {
  document.body.classList.add("framed");
  addEventListener("message", ({ source, data }) => {
    if (source === parent && content.key === "label" && typeof data.threshold === "number")
      setThreshold(data.threshold);
  });
  const tellHeight = () => parent.postMessage({ viewerHeight: document.body.offsetHeight }, "*");
  new ResizeObserver(tellHeight).observe(document.body);
}

document.getElementById("root").append(document.getElementById("layout").content.cloneNode(true));
if (isFramed) joinParent();
startPanels();
startCrops(new Picture());
startThreshold();
