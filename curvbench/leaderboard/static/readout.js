// Names any mark of a chart: the nearest to a pointer or a finger, or each in turn by two buttons.

const REACH = 28;  // pixels

// A mark has its `group` in the chart, its `row`, the `places` that it covers, and `words` to say of it.
function withReadout(chart, marks) {
  const words = html("output", {}, "Point at or tap a mark to name it.");
  let current = -1;
  const name = index => {
    const { row, group, words: more } = marks[current = index];
    words.replaceChildren(html("strong", {}, row.label), row.ours ? " (ours): " : ": ", more);
    // The same model stands out in every chart of the figure.
    for (const other of chart.closest("figure").querySelectorAll(".series")) {
      other.classList.toggle("current", other === group || other.dataset.label === row.label);
    }
  };
  const near = event => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    const distance = mark => Math.min(...mark.places.map(([x, y]) => Math.hypot(x - at.x, y - at.y)));
    const found = marks.map((mark, index) => ({ index, distance: distance(mark) })).sort((a, b) => a.distance - b.distance);
    return found.filter(mark => mark.distance < Math.min(found[0].distance + 4, REACH)).map(mark => mark.index);
  };
  chart.addEventListener("pointermove", event => {
    const found = event.pointerType === "mouse" ? near(event) : [];
    if (found.length && !found.includes(current)) name(found[0]);
  });
  // Another tap names the next of those that overlap. Not on "click", which a phone moves to a mark of its own choice.
  chart.addEventListener("pointerup", event => {
    const found = near(event);
    if (found.length) name(found[(found.indexOf(current) + 1) % found.length]);
  });
  const step = (label, sign, next) => {
    const button = html("button", { type: "button", "aria-label": label }, sign);
    button.addEventListener("click", () => name(next()));
    return button;
  };
  return marks.length ? [chart, html("p", { class: "readout" },
    step("Name the previous mark", "‹", () => (current < 1 ? marks.length : current) - 1),
    step("Name the next mark", "›", () => (current + 1) % marks.length), words)] : [chart];
}
