// The figures. Each adds itself to `holder` if it has anything to show. A `view` is the reader's choices, with the metric that they come to there.

const COSTS = {
  warm: { title: "milliseconds to predict a frame", unit: 1e-3, machine: "warm" },
  cold: { title: "milliseconds a frame, on a new shape", unit: 1e-3, machine: "warm" },
  parameters: { title: "parameters", unit: 1 },
  fit: { title: "seconds to train", unit: 1, machine: "fit" },
};

const SHIFTS = {
  topology: ["Error on other genera", "New shapes as large as the training ones, with about as many vertices."],
  scale: ["Error on finer meshes", "The same shapes and solutions, with 4 and 16 times the vertices. The simulator chooses its settings again."],
  parameters: ["Error beyond the training range", "The same shapes and draws. Only what a model can see in its inputs has changed."],
};

// The holder keeps its height meanwhile, or the page would scroll. The control in use keeps the focus.
function redraw(holder, draw) {
  const focused = holder.contains(document.activeElement) && document.activeElement.ariaLabel;
  holder.style.minHeight = `${holder.offsetHeight}px`;
  holder.replaceChildren();
  draw();
  holder.style.minHeight = "";
  [...holder.querySelectorAll("select")].find(control => control.ariaLabel === focused)?.focus({ preventScroll: true });
}

// It sets the choice of this `name` in the address.
function menu(holder, label, name, entries, current) {
  const select = html("select", { "aria-label": label }, ...entries.map(([value, text]) => html("option", { value }, text)));
  select.value = current;
  select.addEventListener("change", () => choose({ ...choicesFor(holder), [name]: select.value }, holder));
  return html("label", {}, `${label} `, select);
}

function addFigure(holder, kind, title, caption, ...controls) {
  const body = html("div", { class: "side-by-side" });
  holder.append(html("figure", { class: kind },
    html("header", {}, ...(title ? [html("h4", {}, title)] : []), ...controls), html("p", { class: "note" }, caption), body));
  return body;
}

const pickedRows = (table, view) => table.rows.filter(row => isPicked(row, view.models));

// Says why a model is not in a figure. `shown` are the rows that are, and `needs` is what the others lack.
function leftOut(table, view, shown, needs) {
  const drawn = new Set(shown), lacking = pickedRows(table, view).filter(row => !row.reference && !drawn.has(row)).map(row => row.label);
  const failed = table.failures.filter(([model]) => isPicked({ model }, view.models));
  const known = [...table.rows.map(row => row.model), ...failed.map(([model]) => model)];
  const reasons = [
    ...(lacking.length ? [`${listed(lacking, view.models.length ? Infinity : 4)} (${needs})`] : []),
    ...failed.filter(([, why]) => view.models.length || why !== "not applicable").map(([model, why]) => `${model} (${why})`),
    ...view.models.filter(model => !known.includes(model)).map(model => `${model} (not run)`),
  ];
  return html("p", { class: "note left-out" }, reasons.length ? `Not shown: ${reasons.join("; ")}.` : "");
}

function key(rows, ...more) {
  const marks = [
    ["network", "networks, each in its colour", rows.some(row => !row.reference && !row.ours && !row.yours)],
    ["ours", "ours", rows.some(row => row.ours)],
    ["yours", "yours", rows.some(row => row.yours)],
    ["one-seed", "hollow: one seed", rows.some(row => row.oneSeed)],
    ["reference", "classical", true],
    ...more,
  ];
  return html("p", { class: "note key" }, ...marks.filter(mark => mark[2]).map(([kind, words]) => html("span", { class: kind }, words)));
}

function drawRace(holder, tables, view) {
  const shapes = [["warm", "already prepared"], ["cold", "new: their preparation counts"]];
  const isMain = view.metric === tables[0].metrics[0], cost = view.shapes === "cold" ? "cold" : "warm";
  const caption = isMain ? "" : `Speed-ups are measured only in ${tables[0].metrics[0]}.`;
  const body = addFigure(holder, "wide race", "", caption, menu(holder, "Shapes", "shapes", shapes, cost));
  body.parentElement.firstElementChild.append(key(tables.flatMap(table => pickedRows(table, view))));
  body.append(...tables.map(table => html("div", {}, html("h3", {}, html("a", { href: `#${table.id}` }, table.task)))));
  tables.forEach((table, i) => {
    const panel = body.children[i];
    const verdict = isMain && !view.models.length ? table.verdicts[+(cost === "cold")] : "";
    panel.append(html("p", { class: "verdict" }, verdict));
    costChart(panel, table, view, cost, pickedRows(table, view), 290);
  });
  const pictured = tables.filter(table => table.rows.some(row => row.error));
  const filmed = pictured.filter(table => table.rows.some(row => row.frames));
  const played = pictured.find(table => table.id === view.played) ?? filmed[0] ?? pictured[0];
  if (!played) return;
  const tasks = menu(holder, "Task", "played", pictured.map(table => [table.id, table.task]), played.id);
  surfaceFigure(holder, played, view, tasks);
}

function drawOneStep(holder, tables, view) {
  const strips = tables.map(table => ({
    title: table.task, link: `#${table.id}`, floor: table.floor[view.metric],
    points: pickedRows(table, view).filter(row => row.scores[view.metric] !== null).map(row => ({ row, score: row.scores[view.metric] })),
  }));
  const body = addFigure(holder, "wide strips", "", "");
  body.parentElement.firstElementChild.append(
    key(strips.flatMap(strip => strip.points.map(point => point.row)), ["floor", "exact operator", strips.some(strip => strip.floor)]));
  body.append(html("div", {}, ...stripChart(body.clientWidth, strips, view.metric)));
}

function drawTask(holder, table, view) {
  costFigure(holder, table, view);
  budgetFigure(holder, table, view);
  surfaceFigure(holder, table, view);
  rolloutFigure(holder, table, view);
  for (const kind of Object.keys(SHIFTS).filter(kind => kind in table.shifts)) shiftFigure(holder, table, view, kind);
  curvatureFigure(holder, table, view);
}

function surfaceFigure(holder, table, view, ...controls) {
  const scene = report.scenes[table.scene], pictured = pickedRows(table, view).filter(row => row.error);
  if (!pictured.length) return;
  const named = (rows, label) => rows.find(row => row.label === label);
  const favourite = rows => {
    const networks = rows.filter(row => !row.reference), filmed = networks.filter(row => row.frames);
    return rows.find(row => row.yours) ?? named(filmed, table.leaders[0]) ?? filmed[0] ?? networks[0] ?? rows[0];
  };
  const row = named(pictured, view.shown) ?? favourite(pictured);
  const alike = pictured.filter(other => other !== row && other.frames === row.frames && other.field === row.field);
  const rival = named(alike, view.beside) ?? favourite(alike), entries = rows => rows.map(({ label }) => [label, label]);
  controls.push(menu(holder, "Model", "shown", entries(pictured), row.label));
  if (rival) controls.push(menu(holder, "Beside", "beside", entries(alike), rival.label));
  const [title, caption] = row.frames
    ? ["A rollout on the surface", "One test trajectory, the same for every model, which gets the first frame and then steps on its own output."]
    : ["Truth and error", `One test sample, the same for every model.${scene.film ? " This run has no recorded rollout." : ""}`];
  const body = addFigure(holder, "wide surface", title, `${caption}${rival ? " Both errors have one colour scale." : ""} Drag to turn.`, ...controls);
  showOnSurface(body, scene, rival ? [row, rival] : [row]);
  body.parentElement.append(leftOut(table, view, pictured, "no picture"));
}

// One panel of error against cost, with the solver's curve if the cost is a time to predict.
function costChart(panel, table, view, cost, rows, height, y = null) {
  const { title, unit, machine } = COSTS[cost], { metric } = view, isRace = machine === "warm" && table.levels.length > 0;
  const point = row => {
    const score = row.scores[metric], x = row.cost[cost] / unit;
    const speedup = isRace && metric === table.metrics[0] && row.speedups?.[+(cost === "cold")];
    const more = [speedup && (speedup.includes("×") ? `speed-up ${speedup}` : speedup), machine && row.gpu && "on a GPU", row.oneSeed && "one seed"];
    const amount = `${spelled(x)} ${machine === "warm" ? "ms" : title}`;
    const leads = isRace && row.label === table.leaders[+(cost === "cold")];
    return { row, score, x, leads, words: [`${metric} ${spelled(score)}`, amount, ...more.filter(Boolean)].join(", ") };
  };
  const isScored = row => Number.isFinite(row.scores[metric]) && !(isRace && row.isLevel);
  // Predicting no change takes next to no time, which would squeeze all the rest into a corner.
  const hasPlace = row => isScored(row) && row.cost[cost] > 0 && !(row.reference && row.model === "persistence");
  const placed = rows.filter(hasPlace), levels = isRace ? table.levels.filter(hasPlace).map(point) : [];
  const flats = pickedRows(table, view).filter(row => row.reference && isScored(row) && !placed.includes(row))
    .map(row => ({ row, score: row.scores[metric] }));
  if (table.floor[metric]) flats.push({ row: { label: "exact operator", floor: true }, score: table.floor[metric] });
  const chart = html("div", {});
  panel.append(chart);
  chart.append(...scatterChart(chart.clientWidth, height, { points: placed.map(point), levels, flats, y }, { x: title, y: metric }));
  if (isRace && !levels.length) chart.append(html("p", { class: "note" }, `The solver has no run of its own here, so its ${metric} is unknown.`));
  if (!y) chart.append(leftOut(table, view, placed, "not timed by --probe cost"));
}

function costFigure(holder, table, view) {
  const rows = pickedRows(table, view), has = name => rows.filter(row => row.cost[name] > 0);
  const costs = Object.keys(COSTS).filter(name => has(name).length);
  if (!costs.length) return;
  const cost = [view.cost, table.levels.length && "warm", "parameters", ...costs].find(name => costs.includes(name));
  const machineOf = row => row.machines[COSTS[cost].machine] ?? "", machines = [...new Set(has(cost).map(machineOf))].sort();
  const body = addFigure(holder, "wide cost", "Error against cost",
    `Down and left is better. ${machines.length > 1 ? "Each machine has its own panel, since their times cannot be compared. " : ""}A classical method with no place on this axis is a dashed line.`,
    menu(holder, "Cost", "cost", costs.map(name => [name, COSTS[name].title]), cost), key(rows));
  const y = logAxis([...[...rows, ...table.levels].map(row => row.scores[view.metric]), table.floor[view.metric]]);
  body.append(...machines.map(machine => html("div", {}, ...(machine ? [html("h5", {}, machine)] : []))));
  machines.forEach((machine, i) => costChart(body.children[i], table, view, cost, rows.filter(row => machineOf(row) === machine), 360, y));
  body.after(leftOut(table, view, has(cost), COSTS[cost].machine === "warm" ? "not timed by --probe cost" : "not recorded"));
}

// A sweep's models along the amount that was swept. A model that has no such amount is a level line.
function budgetFigure(holder, table, view) {
  const sweeps = report.sweeps[table.sweeps], titleOf = ({ unit, machine }) => (machine ? `${unit}, on ${machine}` : unit);
  const sweep = sweeps.find(sweep => titleOf(sweep) === view.budget) ?? sweeps[0];
  if (!sweep) return;
  const amounts = [...new Set(sweep.curves.flatMap(curve => curve.amounts))].sort((a, b) => a - b);
  const lines = sweep.curves.filter(row => isPicked(row, view.models) && row.scores.every(scores => scores[view.metric] > 0)).map(row => {
    const errors = row.scores.map(scores => scores[view.metric]), isFlat = !row.amounts.length;
    const points = isFlat ? [[amounts[0], errors[0]], [amounts.at(-1), errors[0]]] : row.amounts.map((x, i) => [x, errors[i]]);
    const words = isFlat ? spelled(errors[0]) : points.map(([x, error]) => `${spelled(error)} at ${spelled(x)}`).join(", ");
    return { row, points, words, isMarked: !isFlat };
  });
  lines.sort((a, b) => b.row.amounts.length - a.row.amounts.length || a.points.at(-1)[1] - b.points.at(-1)[1]);
  const body = addFigure(holder, "wide budget", "Error against budget", "The runs of every budget on these data. A level line is a method that has no such budget.",
    menu(holder, "Budget", "budget", sweeps.map(sweep => [titleOf(sweep), titleOf(sweep)]), titleOf(sweep)));
  const axis = logAxis(amounts, body.clientWidth / 110), room = 90 / body.clientWidth;
  if (amounts.slice(1).every((x, i) => axis.place(x) - axis.place(amounts[i]) > room)) axis.ticks = amounts.map(x => [x, spelled(x)]);
  if (lines.length) body.append(html("div", {}, ...lineChart(body.clientWidth, lines, axis, { x: sweep.unit, y: view.metric })));
}

// A probe records one metric, whichever the reader chose. Lines keep the table's order, so that a leader is named where it fails too.
function probeFigure(holder, table, view, lines, { kind, title, caption, metric }, draw, lacks = `run without --probe ${kind}`) {
  const only = view.metric === table.metrics[0] || view.metric === metric ? "" : ` This probe records only ${metric}.`;
  const body = addFigure(holder, kind, title, caption + only);
  if (lines.length) body.append(html("div", {}, ...draw(body.clientWidth)));
  body.after(leftOut(table, view, lines.map(line => line.row), lacks));
  return body;
}

function rolloutFigure(holder, table, view) {
  const hasRollout = row => row.rollout?.length;
  if (!table.rows.some(hasRollout)) return;
  const lines = pickedRows(table, view).filter(hasRollout).map(row => (
    { row, points: row.rollout.map((error, i) => [i + 1, error]), broken: row.diverged, words: `${spelled(row.rollout.at(-1))} after ${row.rollout.length} steps` }));
  const steps = Math.max(1, ...lines.map(line => line.points.length)), stride = steps > 10 ? 10 * Math.ceil(steps / 50) : 1;
  const ticks = Array.from({ length: Math.floor(steps / stride) + 1 }, (_, i) => [i * stride, `${i * stride}`]);
  const about = { kind: "rollout", title: "Error through a rollout", caption: "Each model steps on its own output; × marks where one diverges.", metric: table.curve };
  probeFigure(holder, table, view, lines, about, width =>
    lineChart(width, lines, { ticks, place: step => step / steps }, { x: "steps", y: table.curve }));
}

// A row has its cases, each as [name, error, standard error, why it has none], or else why it has no cases.
function shiftFigure(holder, table, view, kind) {
  const { title: axis, cases: names, floor } = table.shifts[kind], [title, caption] = SHIFTS[kind], gaps = [];
  const lines = pickedRows(table, view).filter(row => Array.isArray(row.shifts[kind])).map(row => {
    const scored = row.shifts[kind].filter(([, error]) => error > 0);
    gaps.push(...row.shifts[kind].filter(([, , , why]) => why).map(([name, , , why]) => `${row.label} at ${name} (${why})`));
    const words = scored.map(([name, error, margin]) => `${name} ${spelled(error)}${margin ? ` ± ${spelled(Number(margin.toPrecision(2)))}` : ""}`).join(", ");
    return { row, points: scored.map(([name, error]) => [names.indexOf(name), error]), margins: scored.map(([, , margin]) => margin), words, isMarked: true, broken: row.broken.includes(kind) };
  }).filter(line => line.points.length);
  const truth = { row: { label: "error of the truth", tag: "truth's error", floor: true, reference: true }, points: floor, words: "No score below it means anything" };
  const x = { ticks: names.map((name, i) => [i, name]), place: i => (i + 0.2) / (names.length - 0.8) };
  const about = { kind, title, caption: `${caption} Nothing is trained again. Bars are standard errors; × marks the last case before a model diverges.`, metric: table.probed };
  const body = probeFigure(holder, table, view, lines, about, width => lineChart(width, floor.length ? [truth, ...lines] : lines, x, { x: axis, y: table.probed }), `not applicable, or run without --probe ${kind}`);
  if (gaps.length) body.after(html("p", { class: "note gaps" }, `No score: ${gaps.join("; ")}.`));
}

function curvatureFigure(holder, table, view) {
  const names = table.rows.find(row => row.bands.length)?.bands.map(([name]) => name) ?? [];
  if (names.length < 2) return;
  const lines = pickedRows(table, view).map(row => {
    const points = row.bands.map(([name, error]) => [names.indexOf(name), error]).filter(([i, error]) => i >= 0 && error !== null);
    return { row, points, words: points.map(([, error]) => spelled(error)).join(", ") };
  }).filter(line => line.points.length);
  const x = { ticks: names.map((name, i) => [i, name]), place: i => (i + 0.2) / (names.length - 0.8) };
  const caption = "The error within each band of Gaussian curvature, from saddles on the left to peaks and pits on the right.";
  probeFigure(holder, table, view, lines, { kind: "curvature", title: "Error by curvature", caption, metric: table.probed }, width =>
    lineChart(width, lines, x, { x: "Gaussian curvature", y: table.probed }));
}
