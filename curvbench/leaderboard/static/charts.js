// Scatter and line charts in SVG, with errors on a logarithmic axis.

const CHART_HEIGHT = 340, LINE_HEIGHT = 13, NAMED_LINES = 5, LONGEST_LABEL = 22;

const ruler = html("canvas").getContext("2d");

function labelWidth(text, row) {
  ruler.font = `${row.yours ? "bold" : ""} 11.5px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

// An axis has ticks, and the place of a value between 0 and 1.
function logAxis(values) {
  const logs = values.filter(value => value > 0).map(Math.log10);
  const least = logs.reduce((a, b) => Math.min(a, b), logs[0] ?? 0);
  const most = logs.reduce((a, b) => Math.max(a, b), least);
  const margin = Math.max(0.06 * (most - least), 0.2), low = least - margin, high = most + margin;
  const ticks = [], stride = Math.ceil((high - low) / 7);
  const digits = high - low < 0.9 ? [1, 1.5, 2, 3, 5, 7] : high - low < 2.2 ? [1, 2, 5] : [1];
  for (let power = Math.floor(low); power < high; power += stride) {
    for (const digit of digits) {
      const log = power + Math.log10(digit);
      if (log >= low && log <= high) ticks.push([10 ** log, spelled(10 ** log)]);
    }
  }
  return { ticks, place: value => Math.max((Math.log10(value) - low) / (high - low), 0) };
}

function chartFrame(width, x, y, titles, right = 12) {
  const left = 58, top = 8, bottom = CHART_HEIGHT - 46;
  const frame = {
    left, top, bottom, right: width - right,
    x: value => left + x.place(value) * (frame.right - left),
    y: value => bottom - y.place(value) * (bottom - top),
    element: svg("svg", { width: "100%", viewBox: `0 0 ${width} ${CHART_HEIGHT}`, role: "img", "aria-label": `${titles.y} against ${titles.x}` }),
  };
  const centred = { "text-anchor": "middle" };
  for (const [value, label] of x.ticks) {
    const at = frame.x(value);
    frame.element.append(svg("path", { class: "grid", d: `M${at} ${top}V${bottom}` }));
    label.split(" ").forEach((word, line) => frame.element.append(
      svg("text", { x: at, y: bottom + 15 + 12 * line, ...centred }, word)));
  }
  for (const [value, label] of y.ticks) {
    frame.element.append(
      svg("path", { class: "grid", d: `M${left} ${frame.y(value)}H${frame.right}` }),
      svg("text", { x: left - 6, y: frame.y(value) + 4, "text-anchor": "end" }, label));
  }
  frame.element.append(
    svg("text", { x: (left + frame.right) / 2, y: CHART_HEIGHT - 4, ...centred }, titles.x),
    svg("text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`, ...centred }, titles.y));
  return frame;
}

function series(row, kind, tooltip) {
  const classes = ["series", kind, row.reference && "reference", row.yours && "yours"];
  return svg("g", { class: classes.filter(Boolean).join(" ") }, svg("title", {}, tooltip));
}

function shortened(label, most = LONGEST_LABEL) {
  const letters = [...label];
  return letters.length > most ? letters.slice(0, most - 1).join("") + "…" : label;
}

// `points` hold a row and its `cost`. `levels` are rows drawn as lines across the chart.
function scatterChart(width, points, levels, y, titles) {
  const frame = chartFrame(width, logAxis(points.map(point => point.cost)), y, titles);
  const taken = points.map(({ row, cost }) => [frame.x(cost) - 4, frame.y(row.score) - 4, 8, 8]);
  // A label takes the first of its spots that is free, or is left to the tooltip.
  const label = (group, row, spots) => {
    const text = shortened(row.label), length = labelWidth(text, row);
    const isFree = ([x, y]) => x > frame.left && x + length < width && y > 0 && y + 11 < frame.bottom &&
      taken.every(([u, v, w, h]) => x + length < u || u + w < x || y + 11 < v || v + h < y);
    const spot = spots(length).find(isFree) ?? (row.yours && spots(length)[0]);
    if (!spot) return;
    taken.push([...spot, length, 11]);
    group.append(svg("text", { x: spot[0], y: spot[1] + 9.5 }, text));
  };
  for (const row of levels) {
    const group = series(row, "level", `${row.label}: ${spelled(row.score)}`), y = frame.y(row.score);
    group.append(svg("path", { d: `M${frame.left} ${y}H${frame.right}` }));
    label(group, row, length => [-13, 2].flatMap(dy => [[frame.left + 4, y + dy], [frame.right - length, y + dy]]));
    frame.element.append(group);
  }
  const prominence = ({ row }) => 2 * row.yours + row.reference;
  for (const { row, cost } of [...points].sort((a, b) => prominence(b) - prominence(a))) {
    const group = series(row, "point", `${row.label}: ${spelled(row.score)} at ${spelled(cost)} ${titles.x}`);
    const x = frame.x(cost), y = frame.y(row.score);
    group.append(svg("circle", { cx: x, cy: y, r: row.yours ? 5 : 3.5 }));
    label(group, row, length => [
      [x + 7, y - 6], [x - 7 - length, y - 6], [x - length / 2, y - 17], [x - length / 2, y + 6],
    ]);
    frame.element.append(group);
  }
  return frame.element;
}

// `lines` hold a row and its `points`, best first. Those beyond the first few stay grey.
// `coloured` is the set of rows that have a colour, which they keep from chart to chart.
function lineChart(width, lines, x, titles, coloured) {
  const others = lines.filter(({ row }) => !row.reference && !row.yours).slice(0, NAMED_LINES);
  const isNamed = line => line.row.reference || line.row.yours || others.includes(line);
  const named = lines.filter(isNamed), most = width < 480 ? 12 : LONGEST_LABEL;
  const room = 14 + Math.max(...named.map(({ row }) => labelWidth(shortened(row.label, most), row)));
  const y = logAxis(lines.flatMap(line => line.points.map(point => point[1])));
  const frame = chartFrame(width, x, y, titles, room), ends = [];
  for (const line of [...lines.filter(line => !isNamed(line)), ...named]) {
    const group = series(line.row, isNamed(line) && "named", line.row.label);
    const places = line.points.map(([u, v]) => [frame.x(u), frame.y(v)]), end = places.at(-1);
    if (others.includes(line)) group.style.color = `var(--series-${[...coloured.add(line.row)].indexOf(line.row)})`;
    group.append(svg("path", { d: "M" + places.join("L") }));
    if (places.length === 1) group.append(svg("circle", { cx: end[0], cy: end[1], r: 3 }));
    if (line.broken) group.append(svg("text", { x: end[0], y: end[1] + 5, "text-anchor": "middle", "font-size": 17 }, "×"));
    if (isNamed(line)) ends.push({ group, end, y: end[1], label: shortened(line.row.label, most) });
    frame.element.append(group);
  }
  ends.sort((a, b) => a.y - b.y);
  ends.reduce((above, end) => (end.y = Math.max(end.y, above + LINE_HEIGHT)), -LINE_HEIGHT);
  ends.reduceRight((below, end) => (end.y = Math.min(end.y, below - LINE_HEIGHT)), frame.bottom + LINE_HEIGHT);
  for (const { group, end, y, label } of ends) {
    // A line that ends early is named where it ends.
    const isEarly = end[0] < frame.right - 60, x = isEarly ? end[0] + 9 : frame.right + 12;
    if (!isEarly) group.append(svg("path", { class: "leader", d: `M${end}L${x - 2} ${y}` }));
    group.append(svg("text", { x, y: y + 4 }, label));
  }
  return frame.element;
}
