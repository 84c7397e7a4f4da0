// The truth, and some models' predictions and errors on shared scales: a still, or a film that plays.

const FRAME_MILLISECONDS = 450, PAUSED_FRAMES = 2;
// The frame outlasts a change of models. At first it is the last one.
const playback = { isOn: !matchMedia("(prefers-reduced-motion: reduce)").matches, frame: Infinity };

// The `rows` have the same field and frames.
function showOnSurface(body, scene, rows) {
  const surface = (scene.surface ??= new Surface(scene)), { frames = 1, field: name } = rows[0];
  const truth = unpacked(rows[0].frames ? scene.film : scene.truth), peak = Math.max(...rows.map(row => row.error.high));
  const views = [[name ? `Truth: ${name}` : "Truth", truth, SEQUENTIAL], ...rows.flatMap(row => {
    const { values } = unpacked(row.error), prediction = { ...truth, values: truth.values.map((value, i) => value + values[i]) };
    return [
      [row.reference ? row.label : `${row.label}, seed ${row.seed}`, prediction, SEQUENTIAL],
      [`${row.label} − truth`, { low: -peak, high: peak, values }, DIVERGING],
    ];
  })].map(([title, field, stops]) => ({ title, field, stops, canvas: html("canvas", { ...VIEW, role: "img", "aria-label": title }) }));
  body.append(...views.map(({ title, field, stops, canvas }) =>
    html("div", { class: "view" }, html("h5", {}, title), canvas, colourBar(field, stops))));
  let frame = Math.min(playback.frame, frames - 1);
  const draw = () => views.forEach(({ canvas, field, stops }) => surface.draw(canvas, field, frame, stops));
  for (const { canvas } of views) makeTurnable(canvas, surface, draw);
  draw();
  if (frames > 1) body.after(playerControls(body, frames, frame, next => draw(playback.frame = frame = next)));
}

function playerControls(stage, frames, tick, show) {
  const slider = html("input", { type: "range", min: 0, max: frames - 1, value: tick, "aria-label": "Frame" });
  const button = html("button", { type: "button" }), words = html("span", {});
  const say = () => {
    button.textContent = playback.isOn ? "Pause" : "Play";
    words.textContent = `Frame ${slider.value} of ${frames - 1}`;
  };
  const timer = setInterval(() => {
    const { top, bottom } = stage.getBoundingClientRect();
    if (!stage.isConnected) clearInterval(timer);
    if (playback.isOn && bottom > 0 && top < innerHeight) {
      tick = (tick + 1) % (frames + PAUSED_FRAMES);  // It rests on the last frame.
      if (tick < frames) show(slider.valueAsNumber = tick);
    }
    say();
  }, FRAME_MILLISECONDS);
  button.addEventListener("click", () => say(playback.isOn = !playback.isOn));
  slider.addEventListener("input", () => {
    playback.isOn = false;
    show(tick = slider.valueAsNumber);
    say();
  });
  say();
  return html("p", { class: "player" }, button, slider, words);
}
